//! Names pods and containers from what is on the node, without asking any API.
//!
//! A cgroup's path holds the pod's uid and the container's id. The kubelet puts the names beside those
//! in the names of its log files, whichever runtime it uses. Docker keeps a file for each container.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::cgroups;
use crate::model::{Container, ContainerFilter, Pod, container_id_in};

/// The second is the node's root for a peeka that is itself in a container.
const ROOTS: [&str; 2] = ["/", "/proc/1/root"];
/// The kubelet names a container only after it has started, so a missing name is sought again.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// A pod's sandbox never gets a name.
const RETRY_FOR: Duration = Duration::from_secs(30);

struct Known {
    container: Arc<Container>,
    first_sought: Instant,
    last_sought: Instant,
}

pub struct Containers {
    roots: Vec<PathBuf>,
    by_id: FxHashMap<String, Known>,
}

impl Containers {
    pub fn new() -> Self {
        Self { roots: ROOTS.map(PathBuf::from).into(), by_id: FxHashMap::default() }
    }

    /// The innermost container that holds a cgroup.
    pub fn holding(&mut self, cgroup: &str) -> Option<Arc<Container>> {
        let id = cgroup.rsplit('/').find_map(id_of_container)?;
        let now = Instant::now();
        let known = self.by_id.get(id);
        if let Some(known) = known.filter(|known| !known.is_worth_seeking_again(now)) {
            return Some(Arc::clone(&known.container));
        }
        let first_sought = known.map_or(now, |known| known.first_sought);
        let container = Arc::new(self.look_up(cgroup, id));
        let known = Known { container: Arc::clone(&container), first_sought, last_sought: now };
        self.by_id.insert(id.into(), known);
        Some(container)
    }

    /// Forgets the containers that no thread refers to any more.
    pub fn trim(&mut self) {
        self.by_id.retain(|_, known| Arc::strong_count(&known.container) > 1);
    }

    fn look_up(&self, cgroup: &str, id: &str) -> Container {
        let uid = cgroup.rsplit('/').find_map(uid_of_pod);
        let name_under = |root: &PathBuf| match &uid {
            Some(_) => name_by_kubelet(root, id),
            None => name_by_docker(root, id),
        };
        Container {
            id: id.into(),
            name: self.roots.iter().find_map(name_under),
            pod: uid
                .as_ref()
                .and_then(|uid| self.roots.iter().find_map(|root| pod(root, uid.as_str()))),
        }
    }

    /// The one cgroup of the pod or container that a filter names, among the cgroups in `paths`.
    fn choose(&mut self, filter: &ContainerFilter, paths: &[PathBuf]) -> Result<Option<PathBuf>> {
        let mut found = FxHashMap::<&Path, String>::default();
        for path in paths.iter().filter(|path| id_of_container(own_name(path)).is_some()) {
            let container = self.holding(&path.to_string_lossy());
            let Some(container) = container.filter(|container| filter.passes(container)) else {
                continue;
            };
            match container.pod.as_ref().filter(|_| filter.container.is_none()) {
                Some(pod) => {
                    let of_pod =
                        path.ancestors().find(|above| uid_of_pod(own_name(above)).is_some());
                    found.extend(of_pod.map(|path| (path, format!("pod {pod}"))));
                }
                None => _ = found.insert(path, container.to_string()),
            }
        }
        if found.len() > 1 {
            let mut names: Vec<String> = found.into_values().collect();
            names.sort();
            bail!("{filter} fits {}; choose one with --pod NAMESPACE/NAME", names.join(" and "));
        }
        Ok(found.into_keys().next().map(PathBuf::from))
    }
}

impl Known {
    fn is_worth_seeking_again(&self, now: Instant) -> bool {
        self.container.name.is_none()
            && now - self.last_sought >= RETRY_INTERVAL
            && self.last_sought - self.first_sought < RETRY_FOR
    }
}

/// The directory of the cgroup of the running pod or container that a filter names.
pub fn find(filter: &ContainerFilter) -> Result<PathBuf> {
    let mut containers = Containers::new();
    for directories in cgroups::directories_of_each_hierarchy() {
        if let Some(directory) = containers.choose(filter, &directories)? {
            return Ok(directory);
        }
    }
    bail!(
        "nothing that runs on this node fits {filter}; `peeka sched lat --by cgroup` lists what does"
    )
}

fn own_name(cgroup: &Path) -> &str {
    cgroup.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// CRI-O and Podman also give the id to the cgroup of the container's monitor.
fn id_of_container(cgroup_name: &str) -> Option<&str> {
    let (runtime, id) = container_id_in(cgroup_name)?;
    runtime.is_none_or(|runtime| !runtime.ends_with("conmon")).then_some(id)
}

/// The name is `podUID`, or under systemd `kubepods-burstable-podUID.slice` with `_` for each `-`.
fn uid_of_pod(cgroup_name: &str) -> Option<String> {
    let stem = cgroup_name.strip_suffix(".slice").unwrap_or(cgroup_name);
    let uid = stem.rsplit_once("pod")?.1.replace('_', "-");
    let is_uid =
        uid.len() >= 32 && uid.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    is_uid.then_some(uid)
}

fn names_in(directory: PathBuf) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// Each directory is named `NAMESPACE_POD_UID`.
fn pod(root: &Path, uid: &str) -> Option<Pod> {
    names_in(root.join("var/log/pods")).find_map(|directory| {
        let (namespace, name) = directory.strip_suffix(uid)?.strip_suffix('_')?.split_once('_')?;
        Some(Pod { namespace: namespace.into(), name: name.into(), uid: uid.into() })
    })
}

/// Each link is named `POD_NAMESPACE_CONTAINER-ID.log`.
fn name_by_kubelet(root: &Path, id: &str) -> Option<String> {
    let ending = format!("-{id}.log");
    names_in(root.join("var/log/containers"))
        .find_map(|link| Some(link.strip_suffix(&ending)?.rsplit_once('_')?.1.into()))
}

fn name_by_docker(root: &Path, id: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Config {
        #[serde(rename = "Name")]
        name: String,
    }
    let file = root.join("var/lib/docker/containers").join(id).join("config.v2.json");
    let config: Config = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    Some(config.name.trim_start_matches('/').into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "0b5c2f6e-8a41-4c3d-9e77-5d1f0a6b2c48";
    const OTHER_UID: &str = "7d1e9a30-2b6f-4e58-a1c4-93f0b8d7e265";

    fn id(digit: &str) -> String {
        digit.repeat(64)
    }

    /// A node with a pod `api` in two namespaces, and a container of Docker's.
    fn node() -> (tempfile::TempDir, Containers) {
        let root = tempfile::tempdir().unwrap();
        let of_docker = format!("var/lib/docker/containers/{}", id("d"));
        for directory in [
            &format!("var/log/pods/shop_api_{UID}"),
            &format!("var/log/pods/test_api_{OTHER_UID}"),
            &format!("var/log/containers/api_shop_log-agent-{}.log", id("a")),
            &format!("var/log/containers/api_test_log-agent-{}.log", id("b")),
            &of_docker,
        ] {
            fs::create_dir_all(root.path().join(directory)).unwrap();
        }
        fs::write(root.path().join(of_docker).join("config.v2.json"), r#"{"Name":"/web"}"#)
            .unwrap();
        let containers = Containers { roots: vec![root.path().into()], ..Containers::new() };
        (root, containers)
    }

    #[test]
    fn each_runtime_and_cgroup_driver_is_named() {
        let (_root, mut containers) = node();
        let slice =
            format!("/kubepods.slice/kubepods-burstable-pod{}.slice", UID.replace('-', "_"));
        let mut name = |cgroup: String| containers.holding(&cgroup).map(|it| it.to_string());
        for cgroup in [
            format!("{slice}/cri-containerd-{}.scope", id("a")),
            format!("{slice}/crio-{}.scope/container", id("a")),
            format!("/kubepods/besteffort/pod{UID}/{}", id("a")),
        ] {
            assert_eq!(name(cgroup).unwrap(), "pod shop/api, container log-agent");
        }
        assert_eq!(
            name(format!("{slice}/{}", id("c"))).unwrap(),
            "pod shop/api, container cccccccccccc"
        );
        assert_eq!(
            name(format!("/system.slice/docker-{}.scope", id("d"))).unwrap(),
            "container web"
        );
        assert_eq!(name(format!("{slice}/crio-conmon-{}.scope", id("a"))), None);
        assert_eq!(name("/system.slice/nginx.service".into()), None);
    }

    #[test]
    fn a_name_must_fit_one_pod() {
        let (_root, mut containers) = node();
        let paths = [(UID, "a"), (UID, "c"), (OTHER_UID, "b")]
            .map(|(uid, digit)| PathBuf::from(format!("/kubepods/pod{uid}/{}", id(digit))));
        let mut choose = |pod: &str, container: Option<&str>| {
            let filter =
                ContainerFilter { pod: Some(pod.into()), container: container.map(Into::into) };
            containers.choose(&filter, &paths)
        };
        assert_eq!(choose("shop/api", None).unwrap().as_deref(), paths[0].parent());
        assert_eq!(choose("test/api", Some("log-agent")).unwrap().as_ref(), Some(&paths[2]));
        assert_eq!(choose("db", None).unwrap(), None);
        let error = choose("api", None).unwrap_err().to_string();
        assert!(error.contains("pod shop/api and pod test/api"), "{error}");
    }
}
