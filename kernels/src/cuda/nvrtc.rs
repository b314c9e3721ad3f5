//! A binding to NVRTC. cudarc's looks for one major version and panics without it; we take 12 or
//! 13.

use std::ffi::{CString, c_char, c_int, c_void};

use libloading::Library;

use crate::{Error, Result};

/// The major versions of CUDA that the kernels are written for, newest first.
pub(super) const VERSIONS: [u32; 2] = [13, 12];

/// One major version of the library.
pub(super) struct Nvrtc {
    pub version: u32,
    library: Library,
}

type Program = *mut c_void;
type Strings = *const *const c_char;
type Create = unsafe extern "C" fn(
    *mut Program,
    *const c_char,
    *const c_char,
    c_int,
    Strings,
    Strings,
) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, Strings) -> c_int;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Program, *mut u8) -> c_int;
type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;

/// C strings, with the array of pointers to them.
fn c_strings<'a>(
    texts: impl Iterator<Item = &'a str>,
) -> Result<(Vec<CString>, Vec<*const c_char>)> {
    let owned: Vec<_> = texts
        .map(|text| CString::new(text).map_err(|_| Error::Malformed("a NUL in a kernel")))
        .collect::<Result<_>>()?;
    let pointers = owned.iter().map(|text| text.as_ptr()).collect();
    Ok((owned, pointers))
}

impl Nvrtc {
    /// Loads the first of these major `versions` that is installed.
    pub fn load(versions: &[u32]) -> Result<Self> {
        let name = |version| format!("libnvrtc.so.{version}");
        let load = |&version| {
            // SAFETY: loading NVRTC runs only its own initialisers.
            let library = unsafe { Library::new(name(version)) }.ok()?;
            Some(Self { version, library })
        };
        versions.iter().find_map(load).ok_or_else(|| {
            let names: Vec<_> = versions.iter().copied().map(name).collect();
            Error::Unavailable(format!(
                "no NVRTC that suits the driver ({}) was found; install one, or add its folder to \
             LD_LIBRARY_PATH",
                names.join(" or ")
            ))
        })
    }

    /// Compiles the first of `files`, given by name and text, to a cubin. The rest may be included.
    pub fn compile(&self, files: &[(&str, &str)], options: &[String]) -> Result<Vec<u8>> {
        let library = &self.library;
        let (_names, names) = c_strings(files.iter().map(|file| file.0))?;
        let (_texts, texts) = c_strings(files.iter().map(|file| file.1))?;
        let (_options, flags) = c_strings(options.iter().map(String::as_str))?;
        let missing = |error| Error::Unavailable(format!("this NVRTC is too old: {error}"));
        let failed = |detail: &str| {
            Error::Compile(format!("{} {}: {detail}", files[0].0, options.join(" ")))
        };

        // SAFETY: the types are those of nvrtc.h, the strings outlive the calls, and each output buffer
        // has the size that NVRTC reported for it.
        unsafe {
            let create = library.get::<Create>("nvrtcCreateProgram").map_err(missing)?;
            let compile = library.get::<Compile>("nvrtcCompileProgram").map_err(missing)?;
            let destroy = library.get::<Destroy>("nvrtcDestroyProgram").map_err(missing)?;
            let mut program = std::ptr::null_mut();
            let headers = files.len() as c_int - 1;
            if create(
                &mut program,
                texts[0],
                names[0],
                headers,
                texts[1..].as_ptr(),
                names[1..].as_ptr(),
            ) != 0
            {
                return Err(failed("the program could not be created"));
            }
            let fetch = |getter: &str| {
                let mut size = 0;
                library.get::<GetSize>(&format!("{getter}Size")).map_err(missing)?(
                    program, &mut size,
                );
                let mut bytes = vec![0; size];
                match library.get::<GetBytes>(getter).map_err(missing)?(program, bytes.as_mut_ptr())
                {
                    0 => Ok(bytes),
                    _ => Err(failed(getter)),
                }
            };
            let outcome = match compile(program, flags.len() as c_int, flags.as_ptr()) {
                0 => fetch("nvrtcGetCUBIN"),
                _ => fetch("nvrtcGetProgramLog")
                    .and_then(|log| Err(failed(&String::from_utf8_lossy(&log)))),
            };
            destroy(&mut program);
            outcome
        }
    }
}
