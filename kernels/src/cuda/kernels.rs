//! Modules, loaded on first use.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::compile::{Compiler, Family, Tiles, Variant};
use super::driver::{Context, Function, Module};
use super::{big, matrix, ring_launch, scan};
use crate::big::Width;
use crate::{Error, Result};

pub(super) struct Kernels {
    modules: HashMap<Variant, OnceLock<Result<LoadedModule>>>,
    compiler: Compiler,
    use_float: bool,
    context: Arc<Context>,
}

pub(super) struct LoadedModule {
    functions: HashMap<&'static str, Function>,
    _module: Module,
}

impl LoadedModule {
    pub fn function(&self, name: &str) -> Result<&Function> {
        self.functions.get(name).ok_or(Error::Malformed("an unknown kernel"))
    }
}

impl Kernels {
    pub fn new(context: Arc<Context>, compiler: Compiler, use_float: bool) -> Self {
        let modules = Variant::all(use_float).map(|variant| (variant, OnceLock::new())).collect();
        Self { modules, compiler, use_float, context }
    }

    pub fn ring_variant(&self, log_degree: u32, fits_float: bool) -> Variant {
        Variant { family: Family::Ring { log_degree }, use_float: self.use_float && fits_float }
    }

    pub fn big_variant(&self, width: Width) -> Variant {
        Variant { family: Family::Big(width), use_float: self.use_float }
    }

    pub fn scan_variant(&self) -> Variant {
        Variant { family: Family::Scan, use_float: self.use_float }
    }

    pub fn has_warpgroups(&self, variant: Variant) -> bool {
        self.compiler.has_warpgroups(variant)
    }

    pub fn tiles(&self, log_degree: u32, use_float: bool) -> Tiles {
        self.compiler.tiles(log_degree, use_float)
    }

    pub fn module(&self, variant: Variant) -> Result<&LoadedModule> {
        let slot = self.modules.get(&variant).ok_or(Error::Malformed("a shape with no kernels"))?;
        slot.get_or_init(|| self.load(variant)).as_ref().map_err(Error::clone)
    }

    fn load(&self, variant: Variant) -> Result<LoadedModule> {
        let module = Module::load(&self.context, &self.compiler.cubin(variant)?)?;
        let kernels = match variant.family {
            Family::Ring { log_degree } => {
                ring_launch::kernels(self.tiles(log_degree, variant.use_float))
            }
            Family::Big(width) => big::kernels(width),
            Family::Matrix => matrix::kernels(),
            Family::Scan => scan::kernels(self.has_warpgroups(variant)),
        };
        let functions = kernels
            .into_iter()
            .map(|(name, shared_bytes)| Ok((name, module.function(name, shared_bytes)?)))
            .collect::<Result<_>>()?;
        Ok(LoadedModule { functions, _module: module })
    }
}
