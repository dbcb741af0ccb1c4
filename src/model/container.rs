//! Containers and Kubernetes pods, by the names that people know them by.

use std::fmt;

use serde::Serialize;

use super::text::printable;

/// As many digits of an id as `docker ps` shows.
const SHORT_ID_DIGITS: usize = 12;

/// The container that a thread is in. Its names are untrusted, and absent where the node does not
/// tell them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Container {
    /// It has 64 hexadecimal digits.
    pub id: String,
    pub name: Option<String>,
    pub pod: Option<Pod>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Container {
    /// `shop/api-7d9f/app`, or as much of that as is known. It is `None` if no name is.
    pub fn path_of_names(&self) -> Option<String> {
        match &self.pod {
            Some(pod) => Some(format!("{}/{}/{}", pod.namespace, pod.name, self.name_or_id())),
            None => self.name.clone(),
        }
    }

    /// Its name, or else the start of its id.
    fn name_or_id(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.id[..self.id.floor_char_boundary(SHORT_ID_DIGITS)])
    }
}

/// `pod shop/api-7d9f, container app`. It is printable.
impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(pod) = &self.pod {
            write!(f, "pod {pod}, ")?;
        }
        write!(f, "container {}", printable(self.name_or_id()))
    }
}

/// `shop/api-7d9f`. It is printable.
impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", printable(&self.namespace), printable(&self.name))
    }
}

/// What `--pod` and `--container` ask for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ContainerFilter {
    /// A name, `NAMESPACE/NAME` or a uid.
    pub pod: Option<String>,
    /// A name, or at least the short form of an id.
    pub container: Option<String>,
}

impl ContainerFilter {
    pub fn passes(&self, container: &Container) -> bool {
        let is_the_pod = |wanted: &str| {
            container.pod.as_ref().is_some_and(|pod| match wanted.split_once('/') {
                Some((namespace, name)) => pod.namespace == namespace && pod.name == name,
                None => pod.name == wanted || pod.uid == wanted,
            })
        };
        let is_the_container = |wanted: &str| {
            container.name.as_deref() == Some(wanted)
                || (wanted.len() >= SHORT_ID_DIGITS && container.id.starts_with(wanted))
        };
        self.pod.as_deref().is_none_or(is_the_pod)
            && self.container.as_deref().is_none_or(is_the_container)
    }
}

/// `--pod api --container app`
impl fmt::Display for ContainerFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flags = [("--pod", &self.pod), ("--container", &self.container)];
        let given =
            flags.iter().filter_map(|(flag, name)| Some(format!("{flag} {}", name.as_ref()?)));
        f.write_str(&given.collect::<Vec<_>>().join(" "))
    }
}

/// The runtime and the container's id in a cgroup's own name, such as `docker-ID.scope` or `ID`.
pub fn container_id_in(cgroup_name: &str) -> Option<(Option<&str>, &str)> {
    let stem = cgroup_name.strip_suffix(".scope").unwrap_or(cgroup_name);
    let (runtime, id) =
        stem.rsplit_once('-').map_or((None, stem), |(runtime, id)| (Some(runtime), id));
    (id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some((runtime, id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_takes_each_spelling_and_no_part_of_a_name() {
        let pod = Pod { namespace: "shop".into(), name: "api-1".into(), uid: "12-ab".into() };
        let container = Container { id: "ab".repeat(32), name: Some("app".into()), pod: Some(pod) };
        let passes = |pod: Option<&str>, name: Option<&str>| {
            ContainerFilter { pod: pod.map(Into::into), container: name.map(Into::into) }
                .passes(&container)
        };
        for pod in ["api-1", "shop/api-1", "12-ab"] {
            assert!(passes(Some(pod), None) && passes(Some(pod), Some("app")), "{pod}");
        }
        assert!(passes(None, Some("abababababab")));
        for (pod, name) in [("api", "app"), ("bank/api-1", "app"), ("api-1", "ap"), ("api-1", "ab")]
        {
            assert!(!passes(Some(pod), Some(name)), "{pod} {name}");
        }
    }
}
