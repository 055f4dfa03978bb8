//! Grows vectors by a quarter of their length.
//!
//! A vector that doubles allocates up to twice the memory that it uses, and a limit on the data
//! size of a process counts all of it.

/// The minimum number of items by which a vector grows.
const MIN_GROWTH: usize = 4;

/// Variants of `Vec` methods with a growth factor of 1.25.
pub(crate) trait Grow<T> {
    /// Reserves capacity for at least `additional` more items.
    fn make_room(&mut self, additional: usize);

    /// Appends `item`.
    fn add(&mut self, item: T);

    /// Moves all of `items` to the end of `self`.
    fn add_all(&mut self, items: &mut Self);
}

impl<T> Grow<T> for Vec<T> {
    #[inline]
    fn make_room(&mut self, additional: usize) {
        if self.capacity() - self.len() < additional {
            grow_capacity(self, additional);
        }
    }

    #[inline]
    fn add(&mut self, item: T) {
        self.make_room(1);
        self.push(item);
    }

    fn add_all(&mut self, items: &mut Self) {
        self.make_room(items.len());
        self.append(items);
    }
}

#[cold]
fn grow_capacity<T>(items: &mut Vec<T>, additional: usize) {
    items.reserve_exact(additional.max(MIN_GROWTH).max(items.len() / 4));
}
