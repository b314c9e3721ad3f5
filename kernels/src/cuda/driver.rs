//! Owned handles over cudarc's thin driver layer. Its safe layer tracks every buffer with events,
//! which costs more than our launches; here a stream is drained before its buffers can be dropped.

use std::ffi::CString;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::Pod;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUevent_flags as EventFlags};
use cudarc::driver::{DriverError, result};

use crate::{Error, Priority, Result};

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        Self::Fault(format!("{:?}", error.0))
    }
}

/// The latest major version of CUDA that the driver supports. A [`Context`] must have been opened.
pub(super) fn cuda_version() -> Result<u32> {
    let mut version = 0;
    // SAFETY: the driver is loaded, and writes one integer.
    unsafe { sys::cuDriverGetVersion(&raw mut version) }.result()?;
    Ok(version as u32 / 1000)
}

/// A driver handle. The driver allows any thread to use one.
struct Handle<T>(*mut T);

// SAFETY: see above.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: see above.
unsafe impl<T> Sync for Handle<T> {}

/// The primary context of GPU 0. Everything made from it holds a reference to it.
pub(super) struct Context {
    device: sys::CUdevice,
    handle: Handle<sys::CUctx_st>,
    /// Orders allocations, and is otherwise idle.
    pool_stream: Handle<sys::CUstream_st>,
}

impl Context {
    pub fn open() -> Result<Self> {
        // SAFETY: loading the driver library runs only its own initialisers.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::Unavailable("no NVIDIA driver (libcuda) is installed".into()));
        }
        let device = result::init().and_then(|()| result::device::get(0)).map_err(|error| {
            Error::Unavailable(format!("the NVIDIA driver found no usable GPU ({:?})", error.0))
        })?;
        // SAFETY: `device` is valid, and the threshold is the u64 that this attribute expects.
        let handle = unsafe {
            let handle = result::primary_ctx::retain(device)?;
            result::ctx::set_current(handle)?;
            let mut keep_everything = u64::MAX;
            result::mem_pool::set_attribute(
                result::device::get_default_mem_pool(device)?,
                sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                (&raw mut keep_everything).cast(),
            )?;
            handle
        };
        let pool_stream = Handle(result::stream::create(result::stream::StreamKind::NonBlocking)?);
        Ok(Self { device, handle: Handle(handle), pool_stream })
    }

    /// Must precede driver calls on each thread.
    pub fn bind(&self) -> Result<()> {
        // SAFETY: the context lives as long as `self`.
        Ok(unsafe { result::ctx::set_current(self.handle.0) }?)
    }

    fn attribute(&self, attribute: Attribute) -> Result<u32> {
        // SAFETY: `self.device` is valid.
        Ok(unsafe { result::device::get_attribute(self.device, attribute) }? as u32)
    }

    /// 90 for sm_90.
    pub fn compute_capability(&self) -> Result<u32> {
        Ok(10 * self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
    }

    pub fn multiprocessors(&self) -> Result<usize> {
        Ok(self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize)
    }

    pub fn name(&self) -> Result<String> {
        Ok(result::device::get_name(self.device)?)
    }

    pub fn free_memory(&self) -> Result<usize> {
        Ok(result::mem_get_info()?.0)
    }

    pub fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Allocation> {
        self.bind()?;
        // SAFETY: the stream is live. Draining it makes the memory usable on every stream.
        let allocated = unsafe {
            result::malloc_async(self.pool_stream.0, bytes).and_then(|address| {
                result::stream::synchronize(self.pool_stream.0).map(|()| address)
            })
        };
        match allocated {
            Ok(address) => Ok(Allocation { address, context: self.clone() }),
            // Another process took memory that the budget had counted on.
            Err(DriverError(sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                let (free, budget) = result::mem_get_info()?;
                Err(Error::OutOfMemory { needed: bytes, free, budget })
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Runs a destructor. It fails only once the context has faulted, which has been reported.
    fn release(&self, destroy: impl FnOnce() -> std::result::Result<(), DriverError>) {
        if self.bind().is_ok() {
            let _ = destroy();
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: nothing made from the context is left.
        self.release(|| unsafe {
            result::stream::destroy(self.pool_stream.0)?;
            result::primary_ctx::release(self.device)
        });
    }
}

/// Device memory.
pub(crate) struct Allocation {
    address: u64,
    context: Arc<Context>,
}

impl Allocation {
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: launches and copies borrow their buffers until they have completed.
        self.context
            .release(|| unsafe { result::free_async(self.address, self.context.pool_stream.0) });
    }
}

/// Page-locked host memory, which the GPU copies without the CPU's help.
pub(crate) struct Pinned {
    start: Handle<u8>,
    length: usize,
    context: Arc<Context>,
}

impl Pinned {
    pub(super) fn new(context: &Arc<Context>, length: usize) -> Result<Self> {
        context.bind()?;
        // SAFETY: no flags are set.
        let start = match unsafe { result::malloc_host(length, 0) } {
            Err(DriverError(sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                return Err(Error::OutOfMemory { needed: length, free: 0, budget: 0 });
            }
            allocated => allocated?.cast::<u8>(),
        };
        Ok(Self { start: Handle(start), length, context: context.clone() })
    }

    /// Kernels and copies reach it by the host's own address.
    pub fn address(&self) -> u64 {
        self.start.0 as u64
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: `self` owns that many bytes, which the driver mapped from the system.
        unsafe { std::slice::from_raw_parts_mut(self.start.0, self.length) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `malloc_host`.
        self.context.release(|| unsafe { result::free_host(self.start.0.cast()) });
    }
}

/// A loaded cubin.
pub(super) struct Module {
    handle: Handle<sys::CUmod_st>,
    context: Arc<Context>,
}

/// A kernel, valid while its module lives.
pub(super) struct Function(Handle<sys::CUfunc_st>);

impl Module {
    pub fn load(context: &Arc<Context>, cubin: &[u8]) -> Result<Self> {
        context.bind()?;
        // SAFETY: the image is NVRTC's output, checked against its digest if it came from disk.
        let handle = unsafe { result::module::load_data(cubin.as_ptr().cast()) }?;
        Ok(Self { handle: Handle(handle), context: context.clone() })
    }

    /// Finds a kernel and lets it use `shared_bytes` of shared memory.
    pub fn function(&self, name: &str, shared_bytes: u32) -> Result<Function> {
        let name = CString::new(name).map_err(|_| Error::Malformed("a kernel's name"))?;
        let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the module is live.
        unsafe {
            let function = result::module::get_function(self.handle.0, name)?;
            result::function::set_function_attribute(function, attribute, shared_bytes as i32)?;
            Ok(Function(Handle(function)))
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: streams hold the module while its kernels run.
        self.context.release(|| unsafe { result::module::unload(self.handle.0) });
    }
}

/// The size of a launch.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub blocks: (u32, u32, u32),
    pub threads: u32,
    pub shared_bytes: u32,
}

/// How a thread waits for the GPU.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    /// Reacts at once, and occupies a core.
    Spin,
    Sleep,
}

/// A stream, with the events that time it.
pub(super) struct Queue {
    stream: Handle<sys::CUstream_st>,
    started: Handle<sys::CUevent_st>,
    /// One for each way to [`Wait`].
    finished: [Handle<sys::CUevent_st>; 2],
    context: Arc<Context>,
}

impl Queue {
    pub fn new(context: &Arc<Context>, priority: Priority) -> Result<Self> {
        context.bind()?;
        let (lowest, highest) = result::stream::get_priority_range()?;
        let priority = if priority == Priority::High { highest } else { lowest };
        let kind = result::stream::StreamKind::NonBlocking;
        let event = |flags| result::event::create(flags).map(Handle);
        Ok(Self {
            stream: Handle(result::stream::create_with_priority(kind, priority)?),
            started: event(EventFlags::CU_EVENT_DEFAULT)?,
            finished: [
                event(EventFlags::CU_EVENT_DEFAULT)?,
                event(EventFlags::CU_EVENT_BLOCKING_SYNC)?,
            ],
            context: context.clone(),
        })
    }

    /// Runs `enqueue`, then waits for whatever it queued, even if it failed partway.
    pub fn run(&self, wait: Wait, enqueue: impl FnOnce(&Self) -> Result<()>) -> Result<Duration> {
        self.context.bind()?;
        let finished = self.finished[wait as usize].0;
        // SAFETY: the stream and its events are live.
        unsafe { result::event::record(self.started.0, self.stream.0) }?;
        let queued = enqueue(self);
        // SAFETY: as above.
        let milliseconds = unsafe {
            result::event::record(finished, self.stream.0)?;
            result::event::synchronize(finished)?;
            result::event::elapsed(self.started.0, finished)?
        };
        queued.map(|()| Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default())
    }

    /// # Safety
    /// Both sides must be `bytes.len()` long, and stay untouched until [`Self::run`] returns.
    pub unsafe fn copy_in(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        Ok(unsafe { result::memcpy_htod_async(address, bytes, self.stream.0) }?)
    }

    /// # Safety
    /// As for [`Self::copy_in`].
    pub unsafe fn copy_out(&self, bytes: &mut [u8], address: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        Ok(unsafe { result::memcpy_dtoh_async(bytes, address, self.stream.0) }?)
    }

    /// Copies between addresses of any kind.
    ///
    /// # Safety
    /// As for [`Self::copy_in`].
    pub unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        Ok(unsafe { sys::cuMemcpyAsync(to, from, bytes, self.stream.0) }.result()?)
    }

    /// Sets bytes of device memory to zero.
    ///
    /// # Safety
    /// As for [`Self::copy_in`].
    pub unsafe fn clear(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        Ok(unsafe { result::memset_d8_async(address, 0, bytes, self.stream.0) }?)
    }

    /// Launches a kernel whose parameters are a batch and, if it has a second one, `pass`.
    ///
    /// # Safety
    /// The arguments must be what the kernel declares, and whatever it reaches through them must
    /// live until [`Self::run`] returns.
    pub unsafe fn launch(
        &self,
        function: &Function,
        grid: Grid,
        batch: [u64; 2],
        pass: &impl Pod,
    ) -> Result<()> {
        let mut arguments =
            [(&raw const batch).cast_mut().cast(), (&raw const *pass).cast_mut().cast()];
        let Grid { blocks, threads, shared_bytes } = grid;
        // SAFETY: the caller's promise. The driver copies the arguments before it returns.
        Ok(unsafe {
            result::launch_kernel(
                function.0.0,
                blocks,
                (threads, 1, 1),
                shared_bytes,
                self.stream.0,
                &mut arguments,
            )
        }?)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the stream is idle outside `run`.
        self.context.release(|| unsafe {
            for event in self.finished.iter().chain([&self.started]) {
                result::event::destroy(event.0)?;
            }
            result::stream::destroy(self.stream.0)
        });
    }
}
