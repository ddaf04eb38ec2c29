//! Room in a shared structure for a check's own data, so that the structure need not know the check.

use std::any::Any;
use std::sync::OnceLock;

use wavetrap_machine::Note;

/// At most one value of each type. Values are never removed, so a look-up takes no lock.
#[derive(Default)]
pub struct ByType {
    first: Note,
    rest: OnceLock<Box<ByType>>,
}

impl ByType {
    #[inline]
    pub fn get<T: Any>(&self) -> Option<&T> {
        std::iter::successors(Some(self), |list| list.rest.get().map(Box::as_ref)).find_map(|list| list.first.get())
    }

    pub fn get_or_default<T: Any + Default + Send + Sync>(&self) -> &T {
        self.first.get_or_make(T::default).unwrap_or_else(|| self.rest.get_or_init(Box::default).get_or_default())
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
