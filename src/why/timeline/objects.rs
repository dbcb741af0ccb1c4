//! The names of the files and peers that threads wait on.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{FileKind, FileName, Inode};

/// Of more distinct names than this in one window, the rest stay unknown.
const MAX_OBJECTS: usize = 8192;
/// A file that is in use is named again long before so many others have been.
const RECENT_NAMES: usize = 1 << 14;

/// Stands for a name, so all connections to one server have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(u32);

#[derive(Debug)]
struct Named {
    name: Arc<FileName>,
    /// A name gets its id when it is first waited on.
    id: Option<ObjectId>,
}

#[derive(Debug, Default)]
pub struct ObjectTable {
    recent: FxHashMap<Inode, Named>,
    older: FxHashMap<Inode, Named>,
    ids: FxHashMap<String, ObjectId>,
    objects: FxHashMap<ObjectId, Arc<FileName>>,
    ids_given: u32,
}

impl ObjectTable {
    pub fn get(&self, id: impl Into<Option<ObjectId>>) -> Option<&FileName> {
        self.objects.get(&id.into()?).map(|name| &**name)
    }

    pub(super) fn learn_name(&mut self, name: &Arc<FileName>) {
        if self.recent.len() >= RECENT_NAMES {
            self.older = std::mem::take(&mut self.recent);
        }
        if !name.name.is_empty() {
            self.recent.insert(name.inode, Named { name: Arc::clone(name), id: None });
        }
    }

    pub(super) fn id_of(&mut self, inode: Inode, kind: FileKind) -> Option<ObjectId> {
        let named = self.recent.get_mut(&inode).or_else(|| self.older.get_mut(&inode))?;
        if named.id.is_some_and(|id| self.objects.contains_key(&id)) {
            return named.id;
        }
        let mut name = FileName::clone(&named.name);
        // A client has another port each time.
        if let (FileKind::Accepted, Some((host, _))) = (kind, name.name.rsplit_once(':')) {
            name.name = host.to_owned();
        }
        named.id = self.ids.get(&name.name).copied();
        if named.id.is_none() && self.objects.len() < MAX_OBJECTS {
            self.ids_given = self.ids_given.wrapping_add(1);
            let id = ObjectId(self.ids_given);
            self.ids.insert(name.name.clone(), id);
            self.objects.insert(id, Arc::new(name));
            named.id = Some(id);
        }
        named.id
    }

    /// Makes room for another window's names.
    pub(super) fn forget_if_crowded(&mut self) {
        if self.objects.len() > MAX_OBJECTS / 2 {
            self.objects.clear();
            self.ids.clear();
        }
    }
}
