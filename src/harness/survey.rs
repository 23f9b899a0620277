//! Reads the harness and the subject as a run starts.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::hashes::{FileDigest, Hashes, short};
use super::outputs::Outputs;
use super::{Harness, LOCK_FILE, entry_digest, names, written};
use crate::record::{Artifact, Demands, HarnessFile, HarnessRecord, Inputs, Mode, SubjectDigest};
use crate::registry::{Registry, Target};

/// Without git, a larger subject is not read.
const MAX_SUBJECT_FILES: usize = 5000;
/// Further files share one entry in a result.
const MAX_LISTED_FILES: usize = 1000;
const UNLISTED: &str = "(further files)";

/// What the registry says of a run's harness, fixed when the run is accepted.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HarnessPlan {
    pub rules: Harness,
    registry_file: String,
    entries: String,
    demands: BTreeMap<String, Demands>,
}

impl HarnessPlan {
    pub fn new(registry: &Registry, targets: &[Target], mode: Mode) -> Self {
        Self {
            rules: Harness::of_targets(registry, targets, mode),
            registry_file: registry.file_name(),
            entries: targets.iter().map(|target| entry_digest(registry, *target)).collect(),
            demands: targets.iter().map(|target| (target.name.into(), written::demands(registry, *target))).collect(),
        }
    }
}

pub struct Survey {
    plan: HarnessPlan,
    hashes: Hashes,
    files: BTreeMap<String, FileDigest>,
    reads_documents: bool,
    imports_tests: bool,
    /// The harness files that `add` was told of, and that no run wrote.
    seen: HashSet<String>,
    outputs: Outputs,
    is_from_disk: bool,
    compiled: Sha256,
    others: Sha256,
}

impl Survey {
    pub fn begin(plan: &HarnessPlan, root: &Path, cache_dir: &Path) -> Self {
        let mut hashes = Hashes::open(cache_dir);
        let paths = plan.rules.files(root).into_iter().filter(|path| *path != plan.registry_file);
        let mut files: BTreeMap<_, _> =
            paths.filter_map(|path| hashes.of(&root.join(&path), true).map(|digest| (path, digest))).collect();
        files.insert(plan.registry_file.clone(), FileDigest::plain(plan.entries.as_bytes()));
        let code = || files.iter().filter(|(path, _)| *path != LOCK_FILE && !names::is_document(path));
        Self {
            reads_documents: code().any(|(_, file)| file.reads_documents)
                || plan.rules.named.iter().any(|path| names::is_document(path)),
            imports_tests: code().any(|(_, file)| file.imports_tests),
            plan: plan.clone(),
            is_from_disk: false,
            hashes,
            files,
            seen: HashSet::new(),
            outputs: Outputs::default(),
            compiled: Sha256::new(),
            others: Sha256::new(),
        }
    }

    /// `paths` are files that git does not track. Source code counts, whoever wrote it.
    pub fn note_untracked<'a>(
        &mut self,
        cache_dir: &Path,
        paths: impl Iterator<Item = &'a str>,
        is_from_a_run: impl Fn(&str) -> bool,
    ) {
        let data = paths.filter(|path| !names::is_source(path) && !self.plan.rules.is_named(path));
        self.outputs = Outputs::open(cache_dir, data.map(|path| (path.to_owned(), is_from_a_run(path))).collect());
    }

    /// Takes one file of the project, with anything that changes when its content does.
    pub fn add(&mut self, path: &str, version: &str) {
        let is_subject = self.can_reach(path) && !self.plan.rules.is_generated(path) && !self.is_another_targets(path);
        let edited = self.outputs.last_edited(path, version);
        if self.files.contains_key(path) {
            self.seen.extend((edited == Some(version)).then(|| path.to_owned()));
        } else if let Some(version) = edited.filter(|_| is_subject) {
            let digest = if names::is_compiled_source(path) { &mut self.compiled } else { &mut self.others };
            [path, "\0", version, "\0"].iter().for_each(|part| digest.update(part));
        }
    }

    /// `was_listed` says that `add` has had every file, as git knows them.
    pub fn finish(mut self, was_listed: bool, artifacts: &[Artifact]) -> HarnessRecord {
        let rules = &self.plan.rules;
        let is_known = was_listed || self.is_from_disk;
        // A file in a test folder that git ignores is one that tests write.
        let mut files = std::mem::take(&mut self.files);
        files.retain(|path, _| {
            let is_output = if was_listed { !self.seen.contains(path) } else { names::is_output(path) };
            !is_output || names::is_source(path) || rules.is_named(path)
        });
        let hashes: Option<String> = artifacts.iter().map(|artifact| artifact.sha256.as_deref()).collect();
        let artifacts = hashes.filter(|all| !all.is_empty()).map(|all| short(Sha256::new_with_prefix(all)));
        let subject = SubjectDigest { compiled: short(self.compiled.clone()), others: short(self.others.clone()) };

        // A Python run meets a C file only in what was built from it. A `command` may build more than it declares.
        let compiled = if artifacts.is_some() && !rules.has_command { "" } else { &subject.compiled };
        let mut code = Sha256::new_with_prefix(format!("{compiled} {} {artifacts:?}", subject.others));
        for (path, file) in files.iter().filter(|(path, _)| self.can_reach(path)) {
            code.update(format!("{path}\0{}\0", file.meaning));
        }
        let files = self.listed(files);
        self.hashes.save();
        self.outputs.save();
        HarnessRecord {
            inputs: Inputs { files, subject: is_known.then_some(subject), artifacts },
            code: is_known.then(|| short(code)),
            demands: self.plan.demands.clone(),
            ..HarnessRecord::default()
        }
    }

    fn can_reach(&self, path: &str) -> bool {
        path != LOCK_FILE && !names::is_for_other_tools(path) && (self.reads_documents || !names::is_document(path))
    }

    fn is_another_targets(&self, path: &str) -> bool {
        !self.imports_tests && !self.plan.rules.has_command && path.ends_with(".py") && names::is_test_file(path)
    }

    /// Where git cannot list the files.
    pub fn add_from_disk(&mut self, root: &Path) {
        let mut paths: Vec<_> = self.plan.rules.walk(root, "").take(MAX_SUBJECT_FILES + 1).collect();
        if paths.len() > MAX_SUBJECT_FILES {
            return;
        }
        paths.retain(|path| !self.files.contains_key(path) && !names::is_output(path));
        paths.sort();
        for path in paths {
            let version = self.hashes.of(&root.join(&path), false).unwrap_or_default();
            self.add(&path, &version.content);
        }
        self.is_from_disk = true;
    }

    fn listed(&self, files: BTreeMap<String, FileDigest>) -> BTreeMap<String, HarnessFile> {
        let rules = &self.plan.rules;
        let mut files = Vec::from_iter(files);
        files.sort_by_key(|(path, _)| (!rules.is_named(path), !names::is_source(path)));
        if files.len() > MAX_LISTED_FILES {
            let rest = files.drain(MAX_LISTED_FILES..).map(|(path, file)| path + &file.content).collect::<String>();
            files.push((UNLISTED.into(), FileDigest::plain(rest.as_bytes())));
        }
        let recorded = files.into_iter().map(|(path, FileDigest { content, shared, .. })| {
            let (shared, is_bench) = (self.can_reach(&path).then_some(shared), rules.bench.contains(&path));
            (path, HarnessFile { content, shared, is_bench })
        });
        recorded.collect()
    }
}
