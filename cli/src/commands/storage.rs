//! etcd and the object store, as flags name them, and `rebuild`.

#[cfg(feature = "etcd")]
pub use self::with_etcd::{home, rebuild};
#[cfg(not(feature = "etcd"))]
pub use self::without_etcd::{home, rebuild};

#[cfg_attr(feature = "etcd", expect(dead_code, reason = "it is compiled in every build, so that CI's checks it"))]
mod without_etcd {
    use rtin_coordinator::Home;
    use rtin_proto::address::Trust;
    use rtin_suite::command::bad_input;

    use crate::args::Storage;

    pub fn home(_: &Storage, _: Trust) -> anyhow::Result<Home> {
        Err(bad_input(
            "this rtinctl was built without etcd; use a release binary or the image, or install `protoc` and build with \
             `--features etcd`",
        ))
    }

    pub async fn rebuild(args: Storage) -> anyhow::Result<()> {
        home(&args, Trust::default()).map(drop)
    }
}

#[cfg(feature = "etcd")]
mod with_etcd {
    use rtin_analysis::figures::plain_table;
    use rtin_coordinator::Home;
    use rtin_coordinator::election::{Etcd, Shared};
    use rtin_ledger::shared::Objects;
    use rtin_proto::address::Trust;

    use crate::args::Storage;
    use crate::settings::read_pem;
    use rtin_suite::command::bad_input;
    use rtin_suite::console::print;

    fn shared(args: &Storage, trust: Trust) -> anyhow::Result<Shared> {
        let (endpoints, objects) =
            args.etcd.as_ref().zip(args.objects.as_ref()).ok_or_else(|| bad_input("give --etcd and --objects"))?;
        if endpoints.contains('@') {
            return Err(bad_input("--etcd takes no user or password; pass --etcd-user, and set RTIN_ETCD_PASSWORD"));
        }
        let has_tls = args.etcd_ca.is_some() || args.etcd_cert.is_some();
        let with_scheme = |address: &str| {
            if address.contains("://") {
                address.to_owned()
            } else {
                format!("http{}://{address}", if has_tls { "s" } else { "" })
            }
        };
        let endpoints: Vec<_> = endpoints.split(',').map(str::trim).map(with_scheme).collect();
        if let Some(wrong) = endpoints.iter().find(|endpoint| {
            rtin_proto::address::endpoint(endpoint, &Trust::default()).is_err()
                || (has_tls && endpoint.starts_with("http:"))
        }) {
            return Err(bad_input(format!(
                "`{wrong}` cannot be etcd's address; write one like http://127.0.0.1:2379, or https:// with certificates"
            )));
        }
        let password = || {
            std::env::var("RTIN_ETCD_PASSWORD")
                .map_err(|_| bad_input("--etcd-user needs its password in RTIN_ETCD_PASSWORD"))
        };
        let pair = args.etcd_cert.as_ref().zip(args.etcd_key.as_ref());
        let etcd = Etcd {
            endpoints,
            prefix: args.etcd_prefix.trim_end_matches('/').to_owned(),
            authority: args.etcd_ca.as_deref().map(read_pem).transpose()?,
            certificate_and_key: pair
                .map(|(certificate, key)| anyhow::Ok((read_pem(certificate)?, read_pem(key)?)))
                .transpose()?,
            user_and_password: args
                .etcd_user
                .clone()
                .map(|user| password().map(|password| (user, password)))
                .transpose()?,
            compacts: !args.etcd_no_compaction,
        };
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Ok(Shared { etcd, objects: Objects::open(objects, variables).map_err(bad_input)?, trust })
    }

    pub fn home(args: &Storage, trust: Trust) -> anyhow::Result<Home> {
        Ok(Home::Shared(Box::new(shared(args, trust)?)))
    }

    pub async fn rebuild(args: Storage) -> anyhow::Result<()> {
        let chains = shared(&args, Trust::default())?.rebuild().await?;
        if chains.is_empty() {
            return Err(bad_input("the store holds no ledger; check --objects"));
        }
        let rows = chains.into_iter().map(|(chain, head, was_moved)| {
            vec![chain, head.sequence.to_string(), if was_moved { "restored" } else { "already current" }.to_owned()]
        });
        Ok(print(plain_table(&["chain", "segments", "head"], rows))?)
    }
}
