//! GPUs whose readings a test sets, behind the real NVML bindings.

use std::path::PathBuf;
use std::process::Command;

use super::machine::Machine;

pub const GIB: u64 = 1 << 30;

#[derive(Clone)]
pub struct Gpus(PathBuf);

impl Gpus {
    /// Each has 80 GiB, of which 1 is used.
    pub fn install(machine: &mut Machine, count: usize) -> Self {
        machine.write("nvml/nvml.c", include_str!("nvml.c"));
        let (folder, arguments) = (machine.path("nvml"), ["-shared", "-fPIC", "-o", "libnvidia-ml.so.1", "nvml.c"]);
        assert!(Command::new("cc").args(arguments).current_dir(&folder).status().unwrap().success());
        // The locks on GPUs are in the temporary folder, and other tests have GPUs of the same names.
        for name in ["LD_LIBRARY_PATH", "STAND_IN_GPUS", "TMPDIR"] {
            machine.set_variable(name, folder.to_str().unwrap());
        }
        let gpus = Self(folder);
        for gpu in 0..count {
            std::fs::create_dir(gpus.0.join(gpu.to_string())).unwrap();
            [("total", 80 * GIB), ("used", GIB), ("millijoules", 1_000_000)]
                .into_iter()
                .for_each(|(name, value)| gpus.set(gpu, name, value));
            gpus.set(gpu, "processes", "");
        }
        gpus
    }

    pub fn set(&self, gpu: usize, figure: &str, value: impl ToString) {
        let file = tempfile::NamedTempFile::new_in(&self.0).unwrap();
        std::fs::write(&file, value.to_string()).unwrap();
        file.persist(self.0.join(format!("{gpu}/{figure}"))).unwrap();
    }

    pub fn unsupport(&self, gpu: usize, figure: &str) {
        std::fs::remove_file(self.0.join(format!("{gpu}/{figure}"))).unwrap();
    }

    /// Returns once a sample that began after the call has ended.
    pub fn wait_for_sample(&self) {
        let reads = || std::fs::metadata(self.0.join("0/reads")).map_or(0, |file| file.len());
        let before = reads();
        super::wait_until("the GPUs to be read", || reads() >= before + 2);
    }
}
