//! Guards the workspace files that programs on the host later obey.
//!
//! Those that exist when a sandbox starts are sealed, where the backend can do that. All others are watched, and
//! their appearance or change is reported. Nothing here reads a file's content or lists a folder through a link.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::Instant;

use crate::keeper::Seal;

const OBEYED: &[&str] = &[".mcp.json", ".claude", ".codex", ".cursor", ".vscode", ".envrc"];
/// In a git folder. `commondir` would move the other three elsewhere.
const OBEYED_BY_GIT: &[&str] = &["hooks", "config", "config.worktree", "commondir"];
/// Projects inside the workspace are looked for this far down, in this many entries, and not under these names.
const MAX_DEPTH: usize = 3;
const MAX_ENTRIES: usize = 20_000;
const NOT_PROJECTS: &[&str] = &["node_modules", "target", "__pycache__", "site-packages", "venv"];
const MAX_NESTED_PATHS: usize = 256;
/// Of one obeyed folder, this many entries are looked at.
const MAX_WATCHED_ENTRIES: usize = 512;
/// Searching below the top level takes at most one part in this many of the time.
const DUTY: u32 = 20;

pub(crate) struct Guard {
    workspace: PathBuf,
    /// Each sealed path's inode. If the host replaces the file, the kernel drops the mount on it.
    sealed: BTreeMap<PathBuf, (Seal, u64)>,
    watched: BTreeMap<PathBuf, u64>,
    next_search: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    /// The top level always; deeper folders if there has been time to spare.
    Quick,
    Thorough,
}

impl Guard {
    /// A guard for a backend that can only watch.
    pub(crate) fn watching(workspace: &Path) -> Self {
        let mut guard = Self::new(workspace);
        guard.changes(Effort::Thorough);
        guard
    }

    /// A guard that wants every obeyed path and `more` sealed, as [`Self::unsealed`] will say.
    pub(crate) fn sealing(workspace: &Path, more: impl Iterator<Item = (PathBuf, Seal)>) -> Self {
        let mut guard = Self::new(workspace);
        let found = guard.search(Effort::Thorough);
        let obeyed = found.into_iter().flat_map(|path| {
            let git = path.ancestors().find(|folder| folder.ends_with(".git")).map(Path::to_owned);
            // Otherwise the folders from `.git` down could be renamed away, with the seal inside them.
            let holders = path.ancestors().skip(1).filter(|up| git.as_ref().is_some_and(|git| up.starts_with(git)));
            let holders: Vec<_> = holders.map(|holder| (holder.to_owned(), Seal::InPlace)).collect();
            holders.into_iter().chain([(path, Seal::ReadOnly)])
        });
        for (path, seal) in more.chain(obeyed) {
            let entry = guard.sealed.entry(path).or_insert((seal, 0));
            if seal == Seal::ReadOnly {
                entry.0 = seal;
            }
        }
        guard
    }

    fn new(workspace: &Path) -> Self {
        let (sealed, watched) = Default::default();
        Self { workspace: workspace.to_owned(), sealed, watched, next_search: Instant::now() }
    }

    /// The paths that need a seal now, outermost first. The caller seals them.
    pub(crate) fn unsealed(&mut self) -> Vec<(PathBuf, Seal)> {
        let mut wanted = Vec::new();
        self.sealed.retain(|path, (seal, inode)| {
            let Ok(file) = path.symlink_metadata() else { return false };
            if std::mem::replace(inode, file.ino()) != file.ino() {
                wanted.push((path.clone(), *seal));
            }
            true
        });
        wanted
    }

    /// Makes a path that could not be sealed a watched one.
    pub(crate) fn give_up_sealing(&mut self, path: &Path) {
        self.sealed.remove(path);
    }

    /// The unsealed obeyed paths that have appeared or changed since the last look, relative to the workspace.
    pub(crate) fn changes(&mut self, effort: Effort) -> Vec<PathBuf> {
        let mut paths = self.search(effort);
        paths.extend(self.watched.keys().cloned());
        paths.retain(|path| !matches!(self.sealed.get(path), Some((Seal::ReadOnly, _))));
        let now: BTreeMap<_, _> = paths.into_iter().filter_map(|path| Some((path.clone(), stamp(&path)?))).collect();
        let changed = now.iter().filter(|(path, stamp)| self.watched.get(*path) != Some(stamp));
        let changed = changed.filter_map(|(path, _)| Some(path.strip_prefix(&self.workspace).ok()?.into())).collect();
        self.watched = now;
        changed
    }

    fn search(&mut self, effort: Effort) -> BTreeSet<PathBuf> {
        let start = Instant::now();
        let mut found = BTreeSet::new();
        add_obeyed(&self.workspace, &mut found);
        if effort == Effort::Quick && start < self.next_search {
            return found;
        }
        let (mut pending, mut budget) = (VecDeque::from([(self.workspace.clone(), 0)]), MAX_ENTRIES);
        while let Some((folder, depth)) = pending.pop_front().filter(|_| found.len() < MAX_NESTED_PATHS) {
            for entry in folder.read_dir().into_iter().flatten().flatten().take(budget) {
                budget -= 1;
                let name = entry.file_name();
                let name = name.to_string_lossy();
                if name == ".git" || OBEYED.contains(&&*name) {
                    add_obeyed(&folder, &mut found);
                    add_inner_repositories(&folder.join(".git"), &mut found);
                } else if depth < MAX_DEPTH
                    && is_folder(&entry)
                    && !name.starts_with('.')
                    && !NOT_PROJECTS.contains(&&*name)
                {
                    pending.push_back((entry.path(), depth + 1));
                }
            }
        }
        let targets: Vec<PathBuf> = found.iter().flat_map(|path| link_targets(path, &self.workspace)).collect();
        found.extend(targets);
        self.next_search = start + start.elapsed() * DUTY;
        found
    }
}

fn is_folder(entry: &std::fs::DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
}

fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.is_dir())
}

fn add_existing(folder: &Path, names: &[&str], found: &mut BTreeSet<PathBuf>) {
    found.extend(names.iter().map(|name| folder.join(name)).filter(|path| path.symlink_metadata().is_ok()));
}

fn add_obeyed(project: &Path, found: &mut BTreeSet<PathBuf>) {
    add_existing(project, OBEYED, found);
    let git = project.join(".git");
    match git.symlink_metadata() {
        Ok(file) if file.is_dir() => add_existing(&git, OBEYED_BY_GIT, found),
        // A file or link there says where the repository is.
        Ok(_) => drop(found.insert(git)),
        Err(_) => {}
    }
}

/// Submodules and linked worktrees keep their settings under the main git folder.
fn add_inner_repositories(git: &Path, found: &mut BTreeSet<PathBuf>) {
    let mut pending = vec![git.to_owned()];
    for _ in 0..MAX_NESTED_PATHS {
        let Some(folder) = pending.pop() else { return };
        if !is_real_folder(&folder) {
            continue;
        }
        if folder == git || folder.join("HEAD").symlink_metadata().is_ok() {
            add_existing(&folder, OBEYED_BY_GIT, found);
            pending.extend([folder.join("modules"), folder.join("worktrees")]);
        } else {
            pending.extend(contents(&folder, 1).filter(|path| is_real_folder(path)));
        }
    }
}

/// What lies in `path`, down to `depth` levels and without following links.
fn contents(path: &Path, depth: usize) -> impl Iterator<Item = PathBuf> {
    let (mut found, mut pending) = (Vec::new(), VecDeque::from([(path.to_owned(), 0)]));
    while let Some((folder, level)) = pending.pop_front() {
        if level < depth && is_real_folder(&folder) {
            for entry in folder.read_dir().into_iter().flatten().flatten().take(MAX_WATCHED_ENTRIES - found.len()) {
                found.push(entry.path());
                pending.push_back((entry.path(), level + 1));
            }
        }
    }
    found.into_iter()
}

/// Where in the workspace `path`, or something in it, leads by links: hooks are often links to scripts.
fn link_targets(path: &Path, workspace: &Path) -> Vec<PathBuf> {
    let links = [path.to_owned()].into_iter().chain(contents(path, 2));
    let target_of = |link: &PathBuf| {
        let mut target = link.parent()?.to_owned();
        for part in link.read_link().ok()?.components() {
            match part {
                Component::ParentDir => drop(target.pop()),
                part => target.push(part),
            }
        }
        let is_plain = target.parent()?.canonicalize().is_ok_and(|real| Some(&*real) == target.parent());
        (target.starts_with(workspace) && target != workspace && is_plain).then_some(target)
    };
    links.flat_map(|link| std::iter::successors(Some(link), target_of).skip(1).take(8)).collect()
}

/// Changes whenever the file, or anything in the folder, does. `None` if there is nothing to obey.
fn stamp(path: &Path) -> Option<u64> {
    let files = [path.to_owned()].into_iter().chain(contents(path, 4));
    let (mut hasher, mut is_empty) = (DefaultHasher::new(), true);
    for file in files.filter(|file| file.extension().is_none_or(|extension| extension != "sample")) {
        if let Some(facts) = file.symlink_metadata().ok().filter(|facts| !facts.is_dir()) {
            (file, facts.ino(), facts.size(), facts.ctime(), facts.ctime_nsec()).hash(&mut hasher);
            is_empty = false;
        }
    }
    (!is_empty || !path.ends_with("hooks") && is_real_folder(path)).then(|| hasher.finish())
}
