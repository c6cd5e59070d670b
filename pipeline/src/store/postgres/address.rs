//! Reads a `postgres://` URL, with the options that libpq has and two of our own.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, TargetSessionAttrs};

use super::tls::{TlsConfig, TlsOptions};
use crate::store::StoreError;

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_SCHEMA: &str = "pipeline";
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// PostgreSQL cuts longer identifiers short, so two longer names could stand for one schema.
const MAX_IDENTIFIER_BYTES: usize = 63;

/// Every option of a URL, with the environment variable that serves when the URL lacks the option.
const OPTIONS: [(&str, Option<&str>); 21] = [
    ("schema", None),
    ("pgbouncer", None),
    ("host", Some("PGHOST")),
    ("port", Some("PGPORT")),
    ("dbname", Some("PGDATABASE")),
    ("user", Some("PGUSER")),
    ("password", Some("PGPASSWORD")),
    ("sslmode", Some("PGSSLMODE")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("connect_timeout", None),
    ("application_name", None),
    ("options", None),
    ("target_session_attrs", None),
    ("keepalives", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("keepalives_count", None),
    ("tcp_user_timeout", None),
];

const ENCODING_ADVICE: &str = "percent-encode any `@`, `/`, `?`, `&` or `%` in a password";

/// A PostgreSQL database, how to connect to it, and the schema to use there.
#[derive(Clone)]
pub(crate) struct PostgresAddress {
    /// The schema that holds the store. It has passed [`check_schema_name`].
    pub schema: String,
    /// Whether a pooler in transaction mode is in between, so that `LISTEN` does not work.
    pub is_pooled: bool,
    /// The servers to try, in order. There is at least one.
    pub(super) hosts: Vec<Host>,
    /// The settings of a connection, apart from its host, port and TLS mode.
    pub(super) config: Config,
    /// How long one host may take to accept a connection and its login.
    pub(super) connect_timeout: Option<Duration>,
    pub(super) tls: TlsConfig,
}

/// One server of a URL.
#[derive(Clone)]
pub(super) struct Host {
    /// A host's name, an IP address, or the folder of a Unix socket.
    pub name: String,
    pub port: u16,
}

impl Host {
    pub fn is_unix_socket(&self) -> bool {
        self.name.starts_with('/')
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, port } = self;
        if name.contains(':') { write!(formatter, "[{name}]:{port}") } else { write!(formatter, "{name}:{port}") }
    }
}

impl PostgresAddress {
    /// Reads a URL, and the certificates that it names. An error never repeats what may be part of a password.
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        let options = Options::from_url(url).map_err(StoreError::Address)?;
        let address = Self::from_options(&options.with_environment()).map_err(StoreError::Address)?;
        check_schema_name(&address.schema)?;
        Ok(address)
    }

    /// Returns the hosts, ports and database, for messages.
    pub fn name(&self) -> String {
        let hosts: Vec<_> = self.hosts.iter().map(Host::to_string).collect();
        match self.config.get_dbname().or(self.config.get_user()) {
            Some(database) => format!("{}/{database}", hosts.join(",")),
            None => hosts.join(","),
        }
    }

    fn from_options(options: &Options) -> Result<Self, String> {
        let hosts = options.hosts()?;
        let connect_timeout = match options.number("connect_timeout")? {
            None => Some(DEFAULT_CONNECT_TIMEOUT),
            Some(0) => None,
            Some(seconds) => Some(Duration::from_secs(seconds.into())),
        };
        let is_pooled = match options.get("pgbouncer") {
            None | Some("false") => false,
            Some("true") => true,
            Some(_) => return Err("`pgbouncer` is `true` or `false`".into()),
        };
        let owned = |name| options.get(name).map(str::to_owned);
        let files = TlsOptions { root_cert: owned("sslrootcert"), cert: owned("sslcert"), key: owned("sslkey") };
        Ok(Self {
            schema: options.get("schema").unwrap_or(DEFAULT_SCHEMA).to_owned(),
            is_pooled,
            config: options.config(hosts.len())?,
            hosts,
            connect_timeout,
            tls: TlsConfig::new(options.get("sslmode"), files)?,
        })
    }
}

/// Checks that `name` is a plain identifier, which means the same in SQL with and without quotes.
pub(crate) fn check_schema_name(name: &str) -> Result<(), StoreError> {
    let is_identifier = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_');
    let problem = if !is_identifier {
        "a schema's name consists of lower-case letters, digits and `_`, and does not start with a digit"
    } else if name.len() > MAX_IDENTIFIER_BYTES {
        "a schema's name has at most 63 characters"
    } else if name.starts_with("pg_") {
        "a schema's name cannot start with `pg_`, which PostgreSQL keeps for itself"
    } else {
        return Ok(());
    };
    Err(StoreError::Address(problem.into()))
}

/// The decoded parts of a URL, each under the name that it has as an option.
#[derive(Default)]
struct Options(BTreeMap<&'static str, String>);

impl Options {
    /// Splits `postgres://USER:PASSWORD@HOST:PORT,HOST:PORT/DATABASE?NAME=VALUE&..`, in which every part is optional.
    fn from_url(url: &str) -> Result<Self, String> {
        let (_, rest) = url.split_once("://").ok_or("a PostgreSQL URL starts with `postgres://`")?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        if database.contains('@') {
            return Err(format!("the URL has an `@` after its first `/`; {ENCODING_ADVICE}"));
        }
        let (credentials, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));

        let mut options = Self::default();
        options.set("user", user)?;
        options.set("password", password)?;
        options.set("dbname", database)?;
        options.set_hosts(hosts)?;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            match OPTIONS.iter().find(|(known, _)| *known == name) {
                Some(("schema" | "pgbouncer" | "sslmode", _)) if value.is_empty() => {
                    return Err(format!("the option `{name}` needs a value"));
                }
                Some((name, _)) => options.set(name, value)?,
                None => return Err(unknown_option(name, query)),
            }
        }
        Ok(options)
    }

    /// Decodes a value and keeps it. As in libpq, an empty value leaves the default.
    fn set(&mut self, name: &'static str, encoded: &str) -> Result<(), String> {
        match percent_decode_str(encoded).decode_utf8() {
            Ok(value) if value.is_empty() => {}
            Ok(value) if !value.contains('\0') => {
                self.0.insert(name, value.into_owned());
            }
            _ => return Err(format!("`{name}` is not UTF-8 text without NUL; {ENCODING_ADVICE}")),
        }
        Ok(())
    }

    /// Turns `HOST:PORT,[IPV6]:PORT` into the options `host` and `port`, which are lists.
    fn set_hosts(&mut self, hosts: &str) -> Result<(), String> {
        let mut names = Vec::new();
        let mut ports = Vec::new();
        for host in hosts.split(',') {
            let (name, port) = match host.strip_prefix('[') {
                Some(rest) => {
                    let (name, port) = rest.split_once(']').ok_or("an IPv6 address lacks its `]`")?;
                    (name, port.strip_prefix(':').unwrap_or(port))
                }
                None => host.split_once(':').unwrap_or((host, "")),
            };
            names.push(name);
            ports.push(port);
        }
        self.set("host", &names.join(","))?;
        self.set("port", &ports.join(","))
    }

    /// Fills in what the URL lacks from libpq's environment variables.
    fn with_environment(mut self) -> Self {
        for (name, variable) in OPTIONS {
            if let Some(variable) = variable
                && let Ok(value) = std::env::var(variable)
                && !value.is_empty()
            {
                self.0.entry(name).or_insert(value);
            }
        }
        self
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn number(&self, name: &str) -> Result<Option<u32>, String> {
        self.get(name).map(str::parse).transpose().map_err(|_| format!("`{name}` is a whole number, 0 or more"))
    }

    fn hosts(&self) -> Result<Vec<Host>, String> {
        let names: Vec<_> = self.get("host").unwrap_or_default().split(',').collect();
        let ports: Vec<_> = self.get("port").unwrap_or_default().split(',').collect();
        if ports.len() != 1 && ports.len() != names.len() {
            return Err(format!("the URL has {} ports for {} hosts", ports.len(), names.len()));
        }
        let mut hosts = Vec::new();
        for (name, port) in names.into_iter().zip(ports.into_iter().cycle()) {
            let port = match port.parse() {
                Ok(port @ 1..) => port,
                _ if port.is_empty() => DEFAULT_PORT,
                _ => return Err(format!("a port is a number from 1 to 65535; {ENCODING_ADVICE}")),
            };
            let name = if name.is_empty() { default_host() } else { name };
            hosts.push(Host { name: name.to_owned(), port });
        }
        Ok(hosts)
    }

    fn config(&self, host_count: usize) -> Result<Config, String> {
        let mut config = Config::new();
        if let Some(user) = self.get("user") {
            config.user(user);
        }
        if let Some(password) = self.get("password") {
            config.password(password);
        }
        if let Some(database) = self.get("dbname") {
            config.dbname(database);
        }
        if let Some(options) = self.get("options") {
            config.options(options);
        }
        config.application_name(self.get("application_name").unwrap_or("pipeline"));
        config.channel_binding(match self.get("channel_binding") {
            Some("disable") => ChannelBinding::Disable,
            None | Some("prefer") => ChannelBinding::Prefer,
            Some("require") => ChannelBinding::Require,
            Some(_) => return Err("`channel_binding` is `disable`, `prefer` or `require`".into()),
        });
        config.target_session_attrs(match self.get("target_session_attrs") {
            // A standby among several hosts is of no use to a store.
            None if host_count > 1 => TargetSessionAttrs::ReadWrite,
            None | Some("any") => TargetSessionAttrs::Any,
            Some("read-write" | "primary") => TargetSessionAttrs::ReadWrite,
            Some(_) => {
                return Err("`target_session_attrs` is `any`, `read-write` or `primary`, since a store writes".into());
            }
        });
        self.set_keepalives(&mut config)?;
        Ok(config)
    }

    /// Sets the TCP options. With the defaults, an idle connection to a host that has vanished ends within a minute.
    fn set_keepalives(&self, config: &mut Config) -> Result<(), String> {
        let positive = |name| Ok::<_, String>(self.number(name)?.filter(|number| *number > 0));
        config.keepalives(self.number("keepalives")? != Some(0));
        config.keepalives_idle(Duration::from_secs(positive("keepalives_idle")?.unwrap_or(30).into()));
        config.keepalives_interval(Duration::from_secs(positive("keepalives_interval")?.unwrap_or(10).into()));
        config.keepalives_retries(positive("keepalives_count")?.unwrap_or(3));
        if let Some(milliseconds) = positive("tcp_user_timeout")? {
            config.tcp_user_timeout(Duration::from_millis(milliseconds.into()));
        }
        Ok(())
    }
}

/// Describes an unknown option. It leaves out a name that may be the rest of a password that was not encoded.
fn unknown_option(name: &str, query: &str) -> String {
    let known: Vec<_> = OPTIONS.iter().map(|(name, _)| format!("`{name}`")).collect();
    let known = known.join(", ");
    if query.contains('@') || query.contains("password=") {
        format!("the URL has an unknown option; {ENCODING_ADVICE}; the options are {known}")
    } else {
        format!("the URL has the unknown option `{name}`; the options are {known}")
    }
}

/// Returns the host of a URL that names none: the folder in which Linux distributions put the server's socket.
fn default_host() -> &'static str {
    const SOCKET_FOLDER: &str = "/var/run/postgresql";
    if Path::new(SOCKET_FOLDER).is_dir() { SOCKET_FOLDER } else { "localhost" }
}
