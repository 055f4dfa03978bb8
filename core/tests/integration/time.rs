//! Tests of the conversion of ticks to wall-clock time.

use std::num::NonZeroU64;

use ascprof_core::time::{CounterClock, Nanos, Ticks};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const ANCHOR: u64 = 3_815_411_022_853;
const ANCHOR_TIME: i64 = 1_784_171_285_671_487_505;

fn create_clock(hertz: u64) -> CounterClock {
    CounterClock::new(NonZeroU64::new(hertz).unwrap(), Ticks(ANCHOR), Nanos(ANCHOR_TIME))
}

fn compute_exact_nanos(ticks: u64, hertz: u64) -> u128 {
    u128::from(ticks) * 1_000_000_000 / u128::from(hertz)
}

#[test]
fn does_not_round_frequency_to_50_megahertz() {
    let clock = create_clock(49_999_001);
    assert_eq!(clock.convert_timestamp(Ticks(ANCHOR)), Nanos(ANCHOR_TIME));
    assert_eq!(
        clock.convert_timestamp(Ticks(ANCHOR + 49_999_001)),
        Nanos(ANCHOR_TIME + 1_000_000_000)
    );
    assert_eq!(clock.convert_duration(50_000_000), 1_000_019_980);
    assert!((clock.convert_duration_f64(1) - 20.000_399_608).abs() < 1e-9);
}

#[test]
fn converts_ticks_before_anchor() {
    assert_eq!(
        create_clock(50_000_000).convert_timestamp(Ticks(ANCHOR - 3)),
        Nanos(ANCHOR_TIME - 60)
    );
    assert_eq!(
        create_clock(49_999_001).convert_timestamp(Ticks(ANCHOR - 49_999_001)),
        Nanos(ANCHOR_TIME - 1_000_000_000)
    );
}

#[test]
fn saturates_on_overflow() {
    assert_eq!(create_clock(1).convert_duration(u64::MAX), i64::MAX);
    assert_eq!(create_clock(1).convert_timestamp(Ticks(u64::MAX)), Nanos(i64::MAX));
    assert_eq!(create_clock(u64::MAX).convert_duration(u64::MAX), 1_000_000_000);
    let early = CounterClock::new(NonZeroU64::MIN, Ticks(u64::MAX), Nanos(i64::MIN));
    assert_eq!(early.convert_timestamp(Ticks(0)), Nanos(i64::MIN));
    assert_eq!(Nanos(i64::MAX).duration_since(Nanos(i64::MIN)), i64::MAX);
}

#[test]
fn elapsed_time_saturates_at_zero() {
    assert_eq!(Ticks(1).duration_since(Ticks(2)), 0);
    assert_eq!(Nanos(1).duration_since(Nanos(2)), 0);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::with_cases(4096)
    })]

    #[test]
    fn durations_up_to_two_hours_are_exact(
        hertz in 19_200_000..=50_000_000u64,
        ticks in 0..7200 * 50_000_000u64,
    ) {
        let expected = compute_exact_nanos(ticks, hertz);
        prop_assert_eq!(create_clock(hertz).convert_duration(ticks) as u128, expected);
    }

    #[test]
    fn duration_error_is_at_most_one_nanosecond(
        hertz in 1..u64::MAX,
        shift in 0..64u32,
        ticks: u64,
    ) {
        let hertz = (hertz >> shift).max(1);
        let expected = compute_exact_nanos(ticks, hertz).min(i64::MAX as u128);
        prop_assert!((create_clock(hertz).convert_duration(ticks) as u128).abs_diff(expected) <= 1);
    }
}
