//! A place for one value of an observer's own type, on something that the machine owns.

use std::any::{Any, TypeId};
use std::sync::OnceLock;

/// It is set once. The type's id is kept beside the value, since `downcast_ref` would make a call to get it.
#[derive(Debug, Default)]
pub struct Note(OnceLock<(TypeId, Box<dyn Any + Send + Sync>)>);

impl Note {
    #[inline(always)]
    pub fn is_set(&self) -> bool {
        self.0.get().is_some()
    }

    /// `None` also if it holds another type.
    #[inline(always)]
    pub fn get<T: Any>(&self) -> Option<&T> {
        let (_, value) = self.0.get().filter(|(id, _)| *id == TypeId::of::<T>())?;
        // SAFETY: the id is that of the value.
        Some(unsafe { &*std::ptr::from_ref(&**value).cast() })
    }

    /// Does nothing if it is set.
    #[cold]
    pub fn set_with(&self, make: impl FnOnce() -> Box<dyn Any + Send + Sync>) {
        self.0.get_or_init(|| {
            let value = make();
            ((*value).type_id(), value)
        });
    }

    /// `None` if it holds another type.
    #[inline(always)]
    pub fn get_or_make<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Option<&T> {
        self.get().or_else(|| {
            self.set_with(|| Box::new(make()));
            self.get()
        })
    }
}
