//! Room in a shared structure for a check's own data, so that the structure need not know the check.

use std::any::Any;
use std::sync::OnceLock;

/// At most one value of each type. Values are never removed, so a look-up takes no lock.
#[derive(Default)]
pub struct ByType(OnceLock<Box<Entry>>);

struct Entry {
    value: Box<dyn Any + Send + Sync>,
    rest: ByType,
}

impl ByType {
    #[inline]
    pub fn get<T: Any>(&self) -> Option<&T> {
        let mut entries = std::iter::successors(self.0.get(), |entry| entry.rest.0.get());
        entries.find_map(|entry| entry.value.downcast_ref())
    }

    pub fn get_or_default<T: Any + Default + Send + Sync>(&self) -> &T {
        let entry = self.0.get_or_init(|| Box::new(Entry { value: Box::new(T::default()), rest: ByType::default() }));
        entry.value.downcast_ref().unwrap_or_else(|| entry.rest.get_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_has_one_value() {
        let values = ByType::default();
        values.get_or_default::<OnceLock<u8>>().set(1).unwrap();
        values.get_or_default::<OnceLock<u16>>().set(2).unwrap();
        assert_eq!(values.get_or_default::<OnceLock<u8>>().get(), Some(&1));
        assert_eq!(values.get::<OnceLock<u16>>().unwrap().get(), Some(&2));
        assert!(values.get::<u32>().is_none());
    }
}
