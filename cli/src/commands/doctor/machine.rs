//! The checks that need no model.

use rtin_core::sandbox::{Job, Sandbox};
use rtin_core::study::{GpuChoice, NamedModel, RuntimeKind};
use rtin_core::text::sized;
use rtin_proto::connection::ConnectError;
use rtin_worker::device::{Driver, Gpu, Node};

use super::{Check, Status};
use crate::args::Address;
use crate::settings;

const DRIVER_FIX: &str = "install or reload NVIDIA's driver until `nvidia-smi` works; in a container, ask for a GPU";

fn gpu(driver: &Driver, gpu: &Gpu) -> Check {
    let reading = driver.read(gpu);
    let memory = reading
        .used_bytes
        .zip(gpu.total_bytes)
        .map(|(used, total)| format!(", {} of {} in use", sized(used), sized(total)));
    let found = format!("{}: {} ({}){}", gpu.position, gpu.name, gpu.uuid, memory.unwrap_or_default());
    let doubt = match reading.processes.map_or(0, |processes| processes.len()) {
        _ if reading.used_bytes.is_none() => {
            Some(("no memory reading".to_owned(), "update the driver, or accept null GPU memory"))
        }
        _ if reading.millijoules.is_none() => {
            Some(("no energy counter".to_owned(), "use a whole GPU, Volta or later, or accept null energy"))
        }
        0 => None,
        count => Some((
            format!("processes on it: {count}"),
            "end them or choose other `gpus`, unless they are the server at `url`",
        )),
    };
    match doubt {
        Some((doubt, fix)) => Check::with_fix("gpu", Status::Warning, format!("{found}, {doubt}"), fix),
        None => Check::ok("gpu", found),
    }
}

pub fn gpus(node: &Node, models: &[NamedModel]) -> Vec<Check> {
    let wants_gpu = |named: &NamedModel| {
        let runtime = &named.table.runtime;
        let usual = runtime.launches() && runtime.kind != RuntimeKind::LlamaServer;
        runtime.gpus.as_ref().map(GpuChoice::count).map_or(usual, |count| count > 0)
    };
    let status = if models.iter().any(wants_gpu) { Status::Failed } else { Status::Warning };
    let none = "none to measure, so GPU memory and energy will be null";
    let driver = match node.driver() {
        Ok(driver) => driver,
        Err(why) => {
            return vec![
                Check::with_fix("driver", status, why, DRIVER_FIX),
                Check::with_fix("gpu", Status::Warning, none, "mend the driver, if this machine has a GPU"),
            ];
        }
    };
    let mut checks =
        vec![Check::ok("driver", format!("NVIDIA {}", driver.version.as_deref().unwrap_or("of an unknown version")))];
    checks.extend(node.visible().iter().map(|device| gpu(driver, device)));
    if checks.len() == 1 {
        checks.push(Check::with_fix(
            "gpu",
            status,
            none,
            "check CUDA_VISIBLE_DEVICES, and that the container was given a GPU",
        ));
    }
    checks
}

pub async fn sandbox() -> anyhow::Result<Check> {
    let trial = Job { commands: vec![vec!["python3".into()]], is_trial: true, ..Job::default() };
    Ok(match settings::sandbox(&[])?.run(trial).await {
        Ok(_) => Check::ok("sandbox", "it can confine python3, as repository tasks need"),
        Err(error) if error.to_string().contains("; ") => Check::of_error("sandbox", Status::Warning, error),
        Err(error) => {
            let fix =
                "repository tasks need Linux 5.13 or later with Landlock, and python3 in /usr/bin; see docs/sandbox.md";
            Check::with_fix("sandbox", Status::Warning, error, fix)
        }
    })
}

pub async fn coordinator(address: &Address) -> anyhow::Result<Check> {
    if !settings::names_coordinator(address)? {
        return Ok(Check::ok(
            "coordinator",
            "none is set, and `rtinctl run` needs none; pass --coordinator to check one",
        ));
    }
    let coordinators = settings::coordinators(address)?;
    Ok(match coordinators.connect().await {
        Ok(connection) => {
            let (signer, leader) = (&connection.cluster.signer, &connection.cluster.leader);
            Check::ok("coordinator", format!("{coordinators} answers, and signs as {signer}\nits leader is {leader}"))
        }
        Err(ConnectError::NoLeader(why)) => {
            Check::with_fix("coordinator", Status::Failed, why, "see the coordinators' logs")
        }
        Err(error) => Check::of_error("coordinator", Status::Failed, error),
    })
}
