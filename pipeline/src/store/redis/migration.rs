//! Sends requests to the node that is importing our hash slot, while a cluster moves that slot.
//!
//! The slot's owner serves a request if it has all of the request's keys. Otherwise it answers `ASK` or `TRYAGAIN`. The
//! importing node serves a request that comes after `ASKING`, but refuses one with several keys unless they all exist.
//! Our scripts declare keys that may never exist, so the importing node would refuse them until the migration ends.
//!
//! [`Importer`] therefore declares only a script's first key, and passes the list of keys among the arguments. That
//! bypasses the check that no key was left behind, so it makes that check itself, on the owner. The answer stays true,
//! because the owner creates no key in a slot that it is handing over.

use redis::aio::ConnectionLike;
use redis::{Cmd, ErrorKind, Pipeline, RedisError, RedisFuture, RedisResult, ServerErrorKind, Value, cmd};

use super::connection::Connection;
use super::request::arguments;

/// The Lua that takes a script's keys, and their number, off the end of its arguments.
const RESTORE_KEYS: &[u8] =
    b"local KEYS = {} for i = tonumber(table.remove(ARGV)), 1, -1 do KEYS[i] = table.remove(ARGV) end ";

/// Whether the owner has sent the request on to the node that is importing the slot.
pub(super) fn is_ask(error: &RedisError) -> bool {
    error.kind() == ErrorKind::Server(ServerErrorKind::Ask)
}

/// Whether the keys of a request were not all on one node.
pub(super) fn is_split(error: &RedisError) -> bool {
    error.kind() == ErrorKind::Server(ServerErrorKind::TryAgain)
}

/// Stands in for the connection to the slot's owner, for one request that the owner answered with `ASK`.
pub(super) struct Importer {
    owner: Connection,
    importer: Connection,
    /// The source of the script that the request runs, once the request has loaded it.
    script: Option<Vec<u8>>,
}

impl Importer {
    pub fn new(owner: Connection, importer: Connection) -> Self {
        Self { owner, importer, script: None }
    }

    /// Sends one command to the importing node, after `ASKING`.
    async fn send(&mut self, command: &Cmd) -> RedisResult<Value> {
        if let [b"SCRIPT", b"LOAD", source] = arguments(command).collect::<Vec<_>>()[..] {
            self.script = Some(source.to_vec());
            return self.importer.req_packed_command(command).await;
        }
        let mut commands = Pipeline::new();
        commands.cmd("ASKING").add_command(self.adapt(command).await?);
        // The two numbers skip the reply to `ASKING`, and take the one reply after it.
        Ok(self.importer.req_packed_commands(&commands, 1, 1).await?.pop().unwrap_or(Value::Nil))
    }

    /// Returns a reply for each command, or for a transaction just the reply to `EXEC`.
    async fn send_all(&mut self, commands: &Pipeline) -> RedisResult<Vec<Value>> {
        if !commands.is_transaction() {
            let mut replies = Vec::new();
            for command in commands.cmd_iter() {
                replies.push(self.send(command).await?);
            }
            return Ok(replies);
        }
        // An `ASKING` before `MULTI` holds for the whole transaction.
        let mut transaction = Pipeline::new();
        transaction.cmd("ASKING").cmd("MULTI");
        for command in commands.cmd_iter() {
            transaction.add_command(self.adapt(command).await?);
        }
        transaction.cmd("EXEC");
        let mut replies: Vec<Value> = transaction.query_async(&mut self.importer).await?;
        Ok(replies.pop().into_iter().collect())
    }

    /// Rewrites a script so that it declares one key. Any other command stays as it is.
    async fn adapt(&mut self, command: &Cmd) -> RedisResult<Cmd> {
        let parts: Vec<_> = arguments(command).collect();
        let (source, count, rest) = match (&parts[..], &self.script) {
            ([b"EVAL", source, count, rest @ ..], _) => (*source, count, rest),
            ([b"EVALSHA", _, count, rest @ ..], Some(source)) => (&source[..], count, rest),
            // This error makes the redis crate load the script, which is how we learn its source.
            ([b"EVALSHA", ..], None) => return Err((ServerErrorKind::NoScript.into(), "it is not loaded").into()),
            _ => return Ok(command.clone()),
        };
        let count = String::from_utf8_lossy(count).parse().unwrap_or(0).min(rest.len());
        let (keys, values) = rest.split_at(count);
        let mut adapted = cmd("EVAL");
        adapted.arg([RESTORE_KEYS, source].concat()).arg(count.min(1)).arg(keys.first());
        adapted.arg(values).arg(keys).arg(count);
        self.check_that_owner_has_none(keys).await?;
        Ok(adapted)
    }

    /// Fails with `TRYAGAIN` if the owner still has any of the keys. It asks about each key alone, because Redis 6.2
    /// answers `ASK` as soon as one key of several is missing.
    async fn check_that_owner_has_none(&mut self, keys: &[&[u8]]) -> RedisResult<()> {
        let mut questions = Pipeline::new();
        for key in keys {
            questions.cmd("EXISTS").arg(key);
        }
        for reply in self.owner.req_packed_commands(&questions, 0, keys.len()).await? {
            match reply.extract_error() {
                Err(error) if is_ask(&error) => {}
                Err(error) => return Err(error),
                Ok(_) => return Err((ServerErrorKind::TryAgain.into(), "a key has not been moved yet").into()),
            }
        }
        Ok(())
    }
}

impl ConnectionLike for Importer {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(self.send(command))
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        _: usize,
        _: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(self.send_all(commands))
    }

    fn get_db(&self) -> i64 {
        self.importer.get_db()
    }
}
