//! Memory that the BPF programs write while we read it.

use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result};
use libbpf_rs::{Map, MapCore};
use memmap2::{MmapOptions, MmapRaw};
use plain::Plain;

/// A BPF array, mapped. It hands out copies, as no reference to it could stay valid.
pub struct SharedArray<T> {
    memory: MmapRaw,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Plain + Copy> SharedArray<T> {
    pub fn map(map: &Map<'_>) -> Result<Self> {
        assert_eq!(map.value_size() as usize, size_of::<T>());
        let len = map.max_entries() as usize;
        let memory = (MmapOptions::new().len(len * size_of::<T>()))
            .map_raw(map.as_fd().as_raw_fd())
            .with_context(|| format!("cannot map the BPF array {:?}", map.name()))?;
        Ok(Self { memory, len, element: PhantomData })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// A copy of an element that no program is writing, or whose fields may be of different ages.
    pub fn get(&self, index: usize) -> T {
        // SAFETY: the address is inside the mapping and aligned, and any bytes are a valid `T`.
        unsafe { self.address::<T>(index, 0).read() }
    }

    /// One field, read afresh and in one piece.
    pub fn load<F: Plain + Copy>(&self, index: usize, field: Field<T, F>) -> F {
        // SAFETY: as in `get`; a `Field` lies inside its element, at its own alignment.
        unsafe { self.address::<F>(index, field.offset).read_volatile() }
    }

    pub fn store<F: Plain + Copy>(&self, index: usize, field: Field<T, F>, value: F) {
        // SAFETY: as in `load`, and the mapping is writable.
        unsafe { self.address::<F>(index, field.offset).write_volatile(value) }
    }

    pub fn set(&self, index: usize, value: T) {
        // SAFETY: as in `get`, and the mapping is writable.
        unsafe { self.address::<T>(index, 0).write_volatile(value) }
    }

    fn address<F>(&self, index: usize, offset: usize) -> *mut F {
        assert!(index < self.len);
        self.memory.as_mut_ptr().wrapping_add(index * size_of::<T>() + offset).cast()
    }
}

/// A field of type `F` in a `T`. Make one with [`field!`].
pub struct Field<T, F> {
    pub(in crate::live) offset: usize,
    pub(in crate::live) _types: fn(&T) -> &F,
}

macro_rules! field {
    ($owner:ty, $name:ident) => {
        $crate::live::bpf::shared::Field::<$owner, _> {
            offset: std::mem::offset_of!($owner, $name),
            _types: |owner| &owner.$name,
        }
    };
}
pub(in crate::live) use field;

/// Reads a global variable of the BPF object afresh.
pub fn read_global<T: Copy>(variable: &T) -> T {
    // SAFETY: a reference is valid for reading.
    unsafe { std::ptr::read_volatile(variable) }
}
