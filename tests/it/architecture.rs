//! The rules of docs/architecture.md on what may import what, checked on the source's text.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each module, with those that it may import besides `model`.
const MAY_IMPORT: &[(&str, &[&str])] = &[
    ("model", &[]),
    ("account", &[]),
    ("demo", &[]),
    ("known_frames", &[]),
    ("perfetto_schema", &[]),
    ("symbols", &[]),
    ("runtimes", &["symbols"]),
    ("trace", &["account", "perfetto_schema", "symbols"]),
    ("live", &["account", "symbols", "runtimes"]),
    ("analysis", &["account", "known_frames"]),
    ("why", &["account", "known_frames"]),
    ("diff", &["analysis", "known_frames", "why"]),
    ("watch", &["why"]),
    ("render", &["analysis", "known_frames", "perfetto_schema", "why", "diff", "watch"]),
    ("tui", &["live", "trace", "analysis", "why", "render"]),
    (
        "cli",
        &["symbols", "live", "trace", "analysis", "why", "diff", "watch", "render", "tui", "demo"],
    ),
];

/// Each of these parts of `why` may import only those before it.
const STAGES: [&str; 14] = [
    "stats",
    "report",
    "scope",
    "timeline",
    "lock_use",
    "homes",
    "classify",
    "attribute",
    "summarize",
    "tasks",
    "rules",
    "window",
    "silence",
    "analyzer",
];

/// The places that may name a language.
const LANGUAGE_AWARE: [&str; 4] = ["src/runtimes", "src/known_frames", "src/cli", "bpf/runtimes"];

/// A module or an item, by its path from the crate's root.
type RustPath = Vec<String>;

fn files_in(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// The text of each file with this extension, by its path from the project's root.
fn sources(directory: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut files = files_in(&root.join(directory));
    files.retain(|file| file.extension().is_some_and(|own| own == extension));
    let with_text = |file: &PathBuf| {
        (file.strip_prefix(root).unwrap().to_owned(), fs::read_to_string(file).unwrap())
    };
    files.iter().map(with_text).collect()
}

/// The code of each module, without comments and tests.
fn modules() -> BTreeMap<RustPath, String> {
    let mut modules = BTreeMap::new();
    for (file, text) in sources("src", "rs") {
        let stem = file.with_extension("");
        let names = stem.iter().skip(1).map(|name| name.to_str().unwrap());
        let module: RustPath = names.filter(|name| *name != "mod").map(String::from).collect();
        let is_product = |name: &String| !["main", "tests", "fixtures", "fuzz"].contains(&&**name);
        if module.iter().all(is_product) {
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code: Vec<_> = lines.map(|line| line.split("//").next().unwrap()).collect();
            modules.insert(module, code.join("\n"));
        }
    }
    modules
}

/// Every path that begins with `crate` or `super`, with one level of braces spelt out.
fn paths_in(module: &RustPath, code: &str) -> Vec<RustPath> {
    let is_in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let mut paths = Vec::new();
    for (at, _) in code.match_indices("crate::").chain(code.match_indices("super::")) {
        if code[..at].ends_with(is_in_path) {
            continue;
        }
        let (start, rest) = code[at..].split_at(code[at..].find(|c| !is_in_path(c)).unwrap());
        let endings = rest.strip_prefix('{').map_or("", |list| list.split('}').next().unwrap());
        for ending in endings.trim().trim_end_matches(',').split(',') {
            paths.push(absolute(module, &format!("{start}{}", ending.trim())));
        }
    }
    paths
}

fn absolute(module: &RustPath, path: &str) -> RustPath {
    let mut absolute = module.clone();
    for name in path.split("::") {
        match name {
            "crate" => absolute.clear(),
            "super" => _ = absolute.pop(),
            "self" | "" => {}
            _ => absolute.push(name.into()),
        }
    }
    absolute
}

/// Each module, with each path that it names.
fn imports() -> Vec<(RustPath, RustPath)> {
    let mut imports = Vec::new();
    for (module, code) in modules() {
        imports.extend(paths_in(&module, &code).into_iter().map(|path| (module.clone(), path)));
    }
    assert!(imports.len() > 1000, "only {} imports were found", imports.len());
    imports
}

#[test]
fn modules_import_only_what_they_may() {
    for (module, path) in imports() {
        let (_, allowed) = MAY_IMPORT.iter().find(|(name, _)| *name == module[0]).unwrap();
        let is_allowed = [&*module[0], "model"].iter().chain(*allowed).any(|name| *name == path[0]);
        assert!(is_allowed, "{} imports {}", module.join("::"), path.join("::"));
    }
}

#[test]
fn renderers_see_only_the_reports_of_why_diff_and_watch() {
    for (module, path) in imports() {
        if module[0] == "render" && ["why", "diff", "watch"].contains(&&*path[0]) {
            assert_eq!(path[1], "report", "in {}", module.join("::"));
        }
    }
}

#[test]
fn each_stage_of_why_imports_only_earlier_ones() {
    let stage_of = |path: &RustPath| match &path[..] {
        [why, stage, ..] if why == "why" => Some(STAGES.iter().position(|it| it == stage).unwrap()),
        _ => None,
    };
    for (module, path) in imports() {
        if let Some(own) = stage_of(&module)
            && let Some(imported) = stage_of(&path)
        {
            assert!(imported <= own, "{} imports {}", module.join("::"), path.join("::"));
        }
    }
}

/// The module that `path` leads to after its first `depth` names, also by way of a re-exported type.
fn neighbour(
    modules: &BTreeMap<RustPath, String>,
    path: &RustPath,
    depth: usize,
) -> Option<RustPath> {
    if modules.contains_key(&path[..=depth]) {
        return Some(path[..=depth].to_vec());
    }
    let defines = |code: &str| {
        let words: Vec<_> = code.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        words
            .windows(2)
            .any(|pair| ["struct", "enum", "trait"].contains(&pair[0]) && pair[1] == path[depth])
    };
    let mut below = modules
        .iter()
        .filter(|(module, _)| module.len() > depth && module[..depth] == path[..depth]);
    below.find(|(_, code)| defines(code)).map(|(module, _)| module[..=depth].to_vec())
}

#[test]
fn no_neighbours_import_each_other_in_a_circle() {
    let modules = modules();
    let mut edges = BTreeSet::new();
    for (module, path) in imports() {
        let Some(depth) = module.iter().zip(&path).position(|(own, other)| own != other) else {
            continue;
        };
        let from = module[..=depth].to_vec();
        if let Some(to) = neighbour(&modules, &path, depth).filter(|to| *to != from) {
            edges.insert((from.join("::"), to.join("::")));
        }
    }
    // An import of a module that imports nothing is in no circle. What is left in the end leads into one.
    loop {
        let importers: BTreeSet<String> = edges.iter().map(|(from, _)| from.clone()).collect();
        let before = edges.len();
        edges.retain(|(_, to)| importers.contains(to));
        if edges.len() == before {
            break;
        }
    }
    assert!(edges.is_empty(), "{edges:#?}");
}

#[test]
fn general_code_does_not_name_python() {
    for (file, text) in [sources("src", "rs"), sources("bpf", "h")].concat() {
        if !LANGUAGE_AWARE.iter().any(|place| file.starts_with(place)) {
            assert!(!text.to_lowercase().contains("python"), "{}", file.display());
        }
    }
}
