//! The flags of the commands that are, or talk to, a cluster.

use std::path::PathBuf;

use clap::Args;

use rtin_suite::command::Json;

#[derive(Args)]
pub struct Trusting {
    /// A PEM file of the authority that signed the coordinators' certificate [default: the platform's roots]
    #[arg(long, env = "RTIN_CA", value_name = "FILE")]
    pub ca: Option<PathBuf>,
    /// The name to expect in that certificate [default: the address's]
    #[arg(long, env = "RTIN_SERVER_NAME", value_name = "NAME")]
    pub server_name: Option<String>,
}

#[derive(Args)]
pub struct Address {
    /// The coordinators' addresses, with commas between them [default: http://127.0.0.1:7400]
    #[arg(long, env = "RTIN_COORDINATOR", value_name = "URLS")]
    pub coordinator: Option<String>,
    /// A file whose first line is the token. RTIN_TOKEN may hold the token itself
    #[arg(long, env = "RTIN_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    #[command(flatten)]
    pub trusting: Trusting,
}

#[derive(Args)]
#[command(next_help_heading = "Several coordinators")]
pub struct Storage {
    /// etcd's addresses, with commas between them
    #[arg(long, env = "RTIN_ETCD", value_name = "URLS", requires = "objects", hide_env_values = true)]
    pub etcd: Option<String>,
    /// Where segments go: s3://BUCKET/PREFIX, with the AWS_* variables, or a shared folder
    #[arg(long, env = "RTIN_OBJECTS", value_name = "URL", requires = "etcd", hide_env_values = true)]
    pub objects: Option<String>,
    /// What this cluster's keys in etcd begin with
    #[arg(long, env = "RTIN_ETCD_PREFIX", value_name = "PREFIX", default_value = "/rtin")]
    pub etcd_prefix: String,
    /// A PEM file of the authority that signed etcd's certificate
    #[arg(long, env = "RTIN_ETCD_CA", value_name = "FILE")]
    pub etcd_ca: Option<PathBuf>,
    /// A client certificate for etcd, in PEM
    #[arg(long, env = "RTIN_ETCD_CERT", value_name = "FILE", requires = "etcd_key")]
    pub etcd_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, env = "RTIN_ETCD_KEY", value_name = "FILE", requires = "etcd_cert")]
    pub etcd_key: Option<PathBuf>,
    /// An etcd user, whose password is in RTIN_ETCD_PASSWORD
    #[arg(long, env = "RTIN_ETCD_USER", value_name = "NAME")]
    pub etcd_user: Option<String>,
    /// Leave etcd's history alone, because etcd compacts itself or others rely on it
    #[arg(long, env = "RTIN_ETCD_NO_COMPACTION")]
    pub etcd_no_compaction: bool,
}

#[derive(Args)]
pub struct Retry {
    /// The run's id, or the folder of a bundle that `run` made
    pub run: String,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct Revoke {
    /// The worker's name, or its key's fingerprint
    pub worker: String,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct Credentials {
    /// The folder to write them into. Files that are already there are kept
    #[arg(value_name = "DIR", required_unless_present = "secrets")]
    pub folder: Option<PathBuf>,
    /// In a Kubernetes pod: make this Secret, unless it exists. PART is tls, etcd-tls, signer or tokens. May be repeated
    #[arg(long = "secret", value_name = "PART=NAME", conflicts_with = "folder")]
    pub secrets: Vec<String>,
    /// A name or IP address for the coordinators' certificate, besides localhost. May be repeated
    #[arg(long = "host", value_name = "NAME")]
    pub hosts: Vec<String>,
}

#[derive(Args)]
pub struct Login {
    /// The coordinators' addresses, with commas between them
    #[arg(value_name = "URLS")]
    pub addresses: String,
    /// A file whose first line is the token. RTIN_TOKEN may hold the token itself
    #[arg(long, env = "RTIN_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    #[command(flatten)]
    pub trusting: Trusting,
}

#[derive(Args)]
pub struct Coordinator {
    /// An address and port. Beyond loopback it takes --tokens or TLS [default: 127.0.0.1:7400]
    #[arg(long, env = "RTIN_LISTEN", value_name = "ADDR")]
    pub listen: Option<String>,
    /// This coordinator's own folder. Without --etcd, it holds the ledgers and receipts
    #[arg(long, env = "RTIN_DATA", value_name = "DIR")]
    pub data: PathBuf,
    /// The private key that signs receipts, made if it is absent [default: DIR/signer.key]
    #[arg(long, env = "RTIN_KEY", value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// A folder with worker.token, submitter.token and reader.token, each with a token on a line
    #[arg(long, env = "RTIN_TOKENS", value_name = "DIR")]
    pub tokens: Option<PathBuf>,
    /// The certificate to serve TLS with, in PEM
    #[arg(long, env = "RTIN_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, env = "RTIN_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Serve /metrics, /healthz and /readyz over plain HTTP at this address
    #[arg(long, env = "RTIN_METRICS_LISTEN", value_name = "ADDR")]
    pub metrics_listen: Option<String>,
    /// The address, or just the IP address, at which other coordinators reach this one [default: that of --listen, or the host's name]
    #[arg(long, env = "RTIN_ADVERTISE", value_name = "URL")]
    pub advertise: Option<String>,
    #[command(flatten)]
    pub trusting: Trusting,
    #[command(flatten)]
    pub storage: Storage,
}

#[derive(Args)]
pub struct Worker {
    #[command(flatten)]
    pub address: Address,
    /// This worker's own folder, for its key and spool
    #[arg(long, env = "RTIN_DATA", value_name = "DIR")]
    pub data: PathBuf,
    /// A file with [model] or [models.NAME]. A study will do
    #[arg(long, env = "RTIN_CONFIG", value_name = "FILE")]
    pub config: PathBuf,
    /// The name in status and in rows [default: the host's, and part of the key's fingerprint]
    #[arg(long, env = "RTIN_NAME")]
    pub name: Option<String>,
    /// How long rows in flight get to finish after SIGTERM. The rest are handed back
    #[arg(long, env = "RTIN_DRAIN_SECONDS", value_name = "N", default_value_t = 20)]
    pub drain_seconds: u32,
    /// Run conditions that are a study's own programs. Anyone who can submit can then run code in this worker's sandbox
    #[arg(long, env = "RTIN_ALLOW_PROGRAMS")]
    pub allow_programs: bool,
    /// Variables that a program may ask for in its `secrets`, besides those that the programs in --config name
    #[arg(long, env = "RTIN_PROGRAM_SECRETS", value_name = "NAMES", value_delimiter = ',')]
    pub program_secrets: Vec<String>,
    /// Serve /metrics, /healthz and /readyz over plain HTTP at this address
    #[arg(long, env = "RTIN_METRICS_LISTEN", value_name = "ADDR")]
    pub metrics_listen: Option<String>,
}

#[derive(Args)]
pub struct Query {
    #[command(flatten)]
    pub address: Address,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct Submit {
    /// The study file
    pub study: PathBuf,
    /// Follow the run, and print its report
    #[arg(long)]
    pub wait: bool,
    /// Wait, and keep the bundle in this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Take replies from this finished run wherever the request is the same, and pay only for the rest
    #[arg(long, value_name = "DIR")]
    pub reuse: Option<PathBuf>,
    /// Workers serve higher priorities first, and share themselves equally within one
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    pub priority: i32,
    /// Any text. The same study with the same id is one run, however often it is submitted
    #[arg(long, value_name = "TEXT")]
    pub id: Option<String>,
    #[command(flatten)]
    pub gate: super::Gate,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct OneRun {
    /// The run's id [default: the newest run]
    pub run: Option<String>,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct Cancel {
    /// The run's id
    pub run: String,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct Fetch {
    /// The run's id [default: the newest run]
    pub run: Option<String>,
    /// The bundle's folder [default: runs/ and the run's id]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub address: Address,
}
