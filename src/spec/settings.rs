//! `stack.toml`, merged key by key with those that it extends.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    At, Conflict, StackFiles,
    parse::{MAX_FILE_LEN, Parsed, parse, value_error},
    stack_file::StackFile,
    value::Value,
};
use crate::model::{
    Arch, CpuLevel, Diagnostic, Name, OptionValue, Place, Platform, Ptx, SourceFile, Tested,
};

pub const STACK_FILE: &str = "stack.toml";
/// The base of a stack that names none. gpudist carries its spec.
pub const CARRIED_BASE: &str = "gpudist-base";
const MAX_LAYERS: usize = 16;

/// A value, and its place in one of the stack files.
#[derive(Clone, Debug)]
pub struct Placed<T> {
    pub value: T,
    pub place: Place,
}

/// The directory of a stack, or of one that it extends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layer {
    pub dir: PathBuf,
    pub patches: PathBuf,
    /// Its `stack.toml`.
    pub file: Arc<SourceFile>,
}

impl Layer {
    pub fn spec_path(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{name}.toml"))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The stack itself first, its last base last.
    pub layers: Vec<Layer>,
    pub name: Option<String>,
    /// `None` for the host's.
    pub toolchain: Option<Placed<Name>>,
    /// As written; see [`Self::base_name`].
    pub base: Option<Placed<Name>>,
    pub cpu_level: Option<Placed<CpuLevel>>,
    pub debug: bool,
    pub platform: Option<Placed<Platform>>,
    pub default: Option<Vec<Placed<Name>>>,
    pub host_tools: Vec<Placed<String>>,
    pub frozen: Vec<Placed<Name>>,
    pub archs: Option<Placed<BTreeSet<Arch>>>,
    pub ptx: Ptx,
    pub tested: Tested,
    pub flags: BTreeMap<String, Placed<Value>>,
    pub options: BTreeMap<Name, Placed<BTreeMap<String, Placed<OptionValue>>>>,
    /// Those of every layer, each placed at its condition.
    pub conflicts: Vec<Placed<Conflict>>,
    /// Whether a faulty value is left out, so that no plan could be trusted.
    pub(super) incomplete: bool,
}

impl Settings {
    pub fn load(files: &dyn StackFiles, dir: &Path, problems: &mut Vec<Diagnostic>) -> Self {
        let mut settings = Self::default();
        let mut chain = Vec::new();
        let mut next = Some((dir.to_path_buf(), None));
        while let Some((dir, named_at)) = next.take() {
            let parsed = match settings.read_layer(files, &dir) {
                Ok(parsed) => parsed,
                Err(problem) => {
                    problems.push(named_at.into_iter().fold(problem, Diagnostic::at));
                    settings.incomplete = true;
                    break;
                }
            };
            let Parsed { file, value, problems: found, incomplete } = parsed;
            problems.extend(found);
            settings.incomplete |= incomplete;
            next = value
                .stack
                .extends
                .as_ref()
                .map(|base| (files.join(&dir, base), Some(Place::new(&file, base.span()))));
            let patches = files.join(&dir, value.stack.patches.as_deref().unwrap_or("../patches"));
            settings.layers.push(Layer { dir, patches, file: file.clone() });
            chain.push((file, value));
        }
        for (file, written) in chain.into_iter().rev() {
            settings.overlay(&file, written, problems);
        }
        settings
    }

    /// One stack file from its bytes alone, without its bases and whatever in it is faulty.
    pub fn parse(shown: String, bytes: Vec<u8>) -> Self {
        let parsed = parse(shown, bytes);
        let mut settings = Self::default();
        settings.overlay(&parsed.file, parsed.value, &mut Vec::new());
        settings
    }

    /// `None` where every build sees the host.
    pub fn base_name(&self) -> Option<&str> {
        let name = self.base.as_ref().map_or(CARRIED_BASE, |base| base.value.as_str());
        (self.toolchain.is_some() && name != "host").then_some(name)
    }

    fn read_layer(
        &self,
        files: &dyn StackFiles,
        dir: &Path,
    ) -> Result<Parsed<StackFile>, Diagnostic> {
        let normal = files.join(dir, ".");
        if self.layers.iter().any(|layer| files.join(&layer.dir, ".") == normal) {
            let dirs = self.layers.iter().map(|layer| layer.dir.as_path()).chain([dir]);
            let circle: Vec<_> = dirs.map(|dir| files.show(dir)).collect();
            return Err(Diagnostic::error("the stack extends itself")
                .note("cycle", circle.join(" -> "))
                .help("remove `extends` from the base"));
        }
        if self.layers.len() == MAX_LAYERS {
            let message = format!("`extends` goes over {MAX_LAYERS} stacks deep");
            return Err(Diagnostic::error(message).help("merge some of the overlays"));
        }
        let path = dir.join(STACK_FILE);
        match files.read(&path, MAX_FILE_LEN + 1) {
            Ok(bytes) => Ok(parse(files.show(&path), bytes)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let help = match self.layers.is_empty() {
                    true => {
                        "name a stack's directory with `--stack`, or make one with `gpudist init`"
                    }
                    false => "`extends` names the base's directory, relative to this file",
                };
                Err(Diagnostic::error(format!("{} does not exist", files.show(&path))).help(help))
            }
            Err(error) => {
                Err(Diagnostic::error(format!("cannot read {}: {error}", files.show(&path)))
                    .help("a stack is a directory that holds a stack.toml"))
            }
        }
    }

    fn overlay(
        &mut self,
        file: &Arc<SourceFile>,
        written: StackFile,
        problems: &mut Vec<Diagnostic>,
    ) {
        let StackFile { stack, gpu, flags, options, conflict } = written;
        self.name = stack.name.or(self.name.take());
        if let Some(toolchain) = stack.toolchain {
            self.toolchain = (toolchain.as_str() != "host").then(|| placed(file, toolchain));
        }
        if let Some(base) = stack.base {
            self.base = Some(placed(file, base));
        }
        self.debug = stack.debug.unwrap_or(self.debug);
        if let Some(level) = stack.cpu_level {
            self.cpu_level = Some(placed(file, level));
        }
        if let Some(platform) = stack.platform {
            self.platform = Some(placed(file, platform));
        }
        if let Some(names) = stack.default {
            self.default = Some(all_placed(file, names));
        }
        if let Some(tools) = stack.host_tools {
            self.host_tools = all_placed(file, tools);
        }
        if let Some(names) = stack.frozen {
            self.frozen = all_placed(file, names);
        }
        if let Some(archs) = gpu.archs {
            let mut value = BTreeSet::new();
            for arch in archs.iter() {
                match arch.to_string().parse::<Arch>() {
                    Ok(arch) => _ = value.insert(arch),
                    Err(cause) => {
                        problems.push(value_error(&cause).at(Place::new(file, arch.span())))
                    }
                }
            }
            self.archs = Some(Placed { value, place: Place::new(file, archs.span()) });
        }
        self.ptx = gpu.ptx.unwrap_or(self.ptx);
        self.tested.cuda = gpu.tested.cuda.or(self.tested.cuda.take());
        self.tested.cudnn = gpu.tested.cudnn.or(self.tested.cudnn.take());
        for (name, value) in flags {
            self.flags.insert(name.into_inner(), placed(file, value));
        }
        for (package, values) in options {
            let Placed { value: package, place } = placed(file, package);
            let merged =
                self.options.entry(package).or_insert(Placed { value: BTreeMap::new(), place });
            for (name, value) in values {
                let Placed { value: name, place } = placed(file, name);
                merged.value.insert(name, Placed { value, place });
            }
        }
        let at_condition =
            |value: Conflict| Placed { place: Place::new(file, value.when.span()), value };
        self.conflicts.extend(conflict.into_iter().map(at_condition));
    }
}

fn placed<T>(file: &Arc<SourceFile>, written: At<T>) -> Placed<T> {
    Placed { place: Place::new(file, written.span()), value: written.into_inner() }
}

fn all_placed<T>(file: &Arc<SourceFile>, written: Vec<At<T>>) -> Vec<Placed<T>> {
    written.into_iter().map(|item| placed(file, item)).collect()
}
