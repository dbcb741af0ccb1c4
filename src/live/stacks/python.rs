//! Tells bpf/python.h which processes run Python, and where their interpreters keep things.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use anyhow::Result;
use libbpf_rs::{Map, MapCore, MapFlags, MapHandle};

use crate::live::abi::{self, types};
use crate::model::Pid;
use crate::symbols::python::{Calls, Gil, PythonLayout, Runtime};
use crate::symbols::{Notices, Processes};

/// A process's new interpreter, or the end of its last one.
pub type RuntimeChange = (Pid, Option<Arc<Runtime>>);

pub struct Runtimes {
    map: MapHandle,
    listener: Option<Sender<RuntimeChange>>,
    notices: Notices,
}

impl Runtimes {
    pub fn new(
        map: &Map<'_>,
        listener: Option<Sender<RuntimeChange>>,
        notices: Notices,
    ) -> Result<Self> {
        Ok(Self { map: map.try_into()?, listener, notices })
    }

    pub fn publish(&self, processes: &mut Processes) {
        for (pid, runtime) in processes.take_python_changes() {
            let key = pid.0.to_ne_bytes();
            match runtime.as_deref().map(for_kernel) {
                Some(value) => {
                    if let Err(error) = self.map.update(&key, abi::bytes_of(&value), MapFlags::ANY)
                    {
                        self.notices
                            .add(format!("Some processes lack their Python frames: {error}."));
                    }
                }
                // It may have come and gone between two calls.
                None => _ = self.map.delete(&key),
            }
            if let Some(listener) = &self.listener {
                // Nobody listens once the capture is dropped.
                _ = listener.send((pid, runtime));
            }
        }
    }
}

fn for_kernel(runtime: &Runtime) -> types::python_runtime {
    let PythonLayout { next_interpreter, first_thread, next_thread, thread_id, .. } =
        runtime.layout;
    let PythonLayout { frame_holder, current_frame, previous_frame, code, name, file, .. } =
        runtime.layout;
    let (only_gil, gil) = match runtime.layout.gil {
        Gil::InRuntime(offset) => (runtime.address_of(offset), 0),
        Gil::OfInterpreter(offset) => (0, offset),
    };
    types::python_runtime {
        first_interpreter: runtime.address_of(runtime.layout.first_interpreter),
        only_gil,
        gil,
        parks: runtime.layout.parks.into(),
        next_interpreter,
        first_thread,
        next_thread,
        thread_id,
        frame_holder: frame_holder.unwrap_or(0),
        current_frame,
        previous_frame,
        code,
        name,
        file,
        has_markers: matches!(runtime.layout.calls, Calls::Marked { .. }).into(),
    }
}
