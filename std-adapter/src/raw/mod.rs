//! Decoded records, from a finished dump or from one that is still being written.
//!
//! A [`Reader`] reads the files in chunks. Its memory use does not grow with their size.
//!
//! ```
//! use ascprof_std::raw::{Kind, Reader};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/sample");
//! for kernel in Reader::open(path, Kind::Kernels)? {
//!     let kernel = kernel?;
//!     println!("{} took {} ns", kernel["name"], kernel["duration_ns"]);
//! }
//! # Ok::<(), ascprof_std::Error>(())
//! ```

mod bounded_map;
mod files;
mod formats;
mod kernel_names;
mod kernel_queue;
mod kernels;
mod kind;
mod record;

use std::collections::VecDeque;
use std::path::Path;
use std::task::Poll;
use std::time::{Duration, Instant};

use ascprof_core::chip::Scheduler;

use self::files::FileDecoder;
use self::kernels::KernelDecoder;
pub use self::kind::Kind;
pub use self::record::Record;
use crate::base::Result;
use crate::base::damage::{Damage, DamageCollector, Loss};
use crate::dump::{Dump, find_dumps, is_dump_directory, read_id_packing};
use crate::input::InputPath;
use crate::source;

/// The default timeout for the name and counters of a kernel in [`Reader::follow`].
pub const PATIENCE: Duration = Duration::from_secs(2);

/// The time to sleep after [`Reader::poll`] returns `Pending`.
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The time after writing `end_info` during which the collector can still flush its files.
const FLUSH_PERIOD: Duration = Duration::from_secs(1);

/// Reads the records of one [`Kind`]. Iteration blocks, and [`poll`](Self::poll) does not.
pub struct Reader {
    path: InputPath,
    kind: Kind,
    timeout: Duration,
    /// The latest listing of the files.
    dump: Option<Dump>,
    /// Whether `dump` is the final listing.
    is_complete: bool,
    /// Whether any listing preceded the end of the collection.
    was_in_progress: bool,
    first_listing_time: Option<Instant>,
    /// When `end_info` was first seen.
    end_detection_time: Option<Instant>,
    decoder: Option<Box<dyn Decoder>>,
    /// Decoded records that have not been returned.
    output: VecDeque<Record>,
    damage: DamageCollector,
    is_finished: bool,
}

/// The inputs and outputs of one call of a [`Decoder`].
struct DecodeContext<'a> {
    dump: &'a Dump,
    /// Whether the files can no longer grow.
    is_complete: bool,
    /// The maximum time to wait for missing records. `None` unless `dump` was just listed, because
    /// an old listing does not show that they are missing.
    timeout: Option<Duration>,
    damage: &'a DamageCollector,
    output: &'a mut VecDeque<Record>,
}

trait Decoder: Send + Sync {
    /// Does a bounded amount of work. Returns false if there was none to do.
    fn decode_next(&mut self, context: &mut DecodeContext<'_>) -> Result<bool>;
}

impl Reader {
    /// Reads the current contents of the only dump at or under `path`.
    pub fn open(path: impl AsRef<Path>, kind: Kind) -> Result<Self> {
        Self::from_complete_input(InputPath::open_root(path.as_ref())?, kind)
    }

    /// Reads the dump at or under the directory `path` as it is written, until it has an `end_info`.
    /// The dump need not exist yet.
    ///
    /// A kernel whose name or counters are still missing after `timeout` is returned without them.
    pub fn follow(path: impl AsRef<Path>, kind: Kind, timeout: Duration) -> Result<Self> {
        let path = InputPath::open_root(path.as_ref())?;
        if path.is_in_archive() {
            return Self::from_complete_input(path, kind);
        }
        // Fails now, instead of waiting forever, if the directory is unreadable.
        path.list()?;
        Ok(Self::new(path, kind, timeout))
    }

    fn from_complete_input(path: InputPath, kind: Kind) -> Result<Self> {
        let dump = Some(Dump::open_input(&path)?);
        let reader = Self { dump, is_complete: true, ..Self::new(path, kind, PATIENCE) };
        reader.damage.merge_entries(reader.path.get_archive_damage().to_vec());
        Ok(reader)
    }

    fn new(path: InputPath, kind: Kind, timeout: Duration) -> Self {
        Self {
            path,
            kind,
            timeout,
            dump: None,
            is_complete: false,
            was_in_progress: false,
            first_listing_time: None,
            end_detection_time: None,
            decoder: None,
            output: VecDeque::new(),
            damage: DamageCollector::default(),
            is_finished: false,
        }
    }

    /// Returns the next record without blocking. `Ready(None)` marks the end, also after an error.
    pub fn poll(&mut self) -> Result<Poll<Option<Record>>> {
        if let Err(error) = self.fill_output() {
            self.is_finished = true;
            return Err(error);
        }
        if self.output.is_empty() && !self.is_finished {
            return Ok(Poll::Pending);
        }
        Ok(Poll::Ready(self.output.pop_front()))
    }

    /// Returns the damage that was found since the last call.
    pub fn take_damage(&mut self) -> Vec<Damage> {
        std::mem::take(&mut self.damage).into_damage()
    }

    /// Decodes until there is a record, the dump ends, or a new listing has no new data.
    fn fill_output(&mut self) -> Result<()> {
        let mut is_listing_current = false;
        while self.output.is_empty() && !self.is_finished {
            if self.decode_next(is_listing_current)? {
                continue;
            }
            if self.is_complete {
                self.is_finished = true;
                self.check_files();
            }
            if self.is_complete || is_listing_current {
                break;
            }
            self.refresh_listing()?;
            is_listing_current = true;
        }
        Ok(())
    }

    /// Reports the damage that the names and sizes of the dump's files show.
    fn check_files(&self) {
        let Some(dump) = &self.dump else { return };
        let file_damage = DamageCollector::default();
        dump.check_files(&file_damage);
        let mut entries = file_damage.into_damage();
        // A slice that aged out after it was followed is no loss. The followers report the others.
        if self.was_in_progress {
            entries.retain(|entry| entry.loss != Loss::MissingSlices);
        }
        self.damage.merge_entries(entries);
    }

    /// Does a bounded amount of work. Returns false if there was none to do.
    fn decode_next(&mut self, is_listing_current: bool) -> Result<bool> {
        let Some(dump) = &self.dump else { return Ok(false) };
        let timeout = is_listing_current.then_some(self.timeout);
        if self.decoder.is_none() && self.can_read_id_packing(dump, timeout) {
            let packing = read_id_packing(dump, &self.damage)?;
            self.decoder = Some(match self.kind {
                Kind::Kernels => Box::new(KernelDecoder::new(packing)),
                kind => Box::new(FileDecoder::new(kind, packing)),
            });
        }
        let Some(decoder) = &mut self.decoder else { return Ok(false) };
        decoder.decode_next(&mut DecodeContext {
            dump,
            is_complete: self.is_complete,
            timeout,
            damage: &self.damage,
            output: &mut self.output,
        })
    }

    /// Whether the id packing is final. The host reports it before its first task.
    fn can_read_id_packing(&self, dump: &Dump, timeout: Option<Duration>) -> bool {
        let has_timed_out =
            timeout.is_some_and(|timeout| has_elapsed(self.first_listing_time, timeout));
        dump.primary_directory().chip.scheduler != Scheduler::Stars
            || dump.primary_directory().has_source(&source::host::TASK_TRACK)
            || has_timed_out
            || self.is_complete
    }

    fn refresh_listing(&mut self) -> Result<()> {
        let is_flushed = has_elapsed(self.end_detection_time, FLUSH_PERIOD);
        let has_ended = match Dump::open_input(&self.path) {
            Ok(dump) => {
                let has_ended = dump.primary_directory().end_time.is_some();
                let was_finished_before_open =
                    self.first_listing_time.is_none() && has_ended && are_all_slices_done(&dump);
                self.is_complete = is_flushed || was_finished_before_open;
                self.was_in_progress |= !has_ended;
                self.first_listing_time.get_or_insert_with(Instant::now);
                // Another dump can still appear next to this one.
                self.path = dump.input_path().clone();
                self.dump = Some(dump);
                has_ended
            }
            Err(error) if is_flushed || self.is_unrecoverable() => return Err(error),
            // Absent or partial metadata is not an error until the collection has ended.
            Err(_) => self.path.iter_descendants().any(|path| is_end_info(&path)),
        };
        self.end_detection_time =
            has_ended.then(|| self.end_detection_time.unwrap_or_else(Instant::now));
        Ok(())
    }

    /// Whether waiting cannot make `path` a valid dump.
    fn is_unrecoverable(&self) -> bool {
        let dumps = find_dumps(&self.path).unwrap_or_default();
        !self.path.exists() || dumps.iter().filter(|path| is_dump_directory(path)).count() > 1
    }
}

fn has_elapsed(start_time: Option<Instant>, duration: Duration) -> bool {
    start_time.is_some_and(|time| time.elapsed() >= duration)
}

fn are_all_slices_done(dump: &Dump) -> bool {
    let files = dump.directories().iter().flat_map(|directory| &directory.raw_files);
    files.flat_map(|file| &file.slices).all(|slice| slice.has_done_marker)
}

fn is_end_info(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"end_info"))
}

impl Iterator for Reader {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.poll() {
                Ok(Poll::Pending) => std::thread::sleep(POLL_INTERVAL),
                Ok(Poll::Ready(record)) => return record.map(Ok),
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

impl std::fmt::Debug for Reader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reader")
            .field("path", &self.path.display())
            .field("kind", &self.kind)
            .finish_non_exhaustive()
    }
}
