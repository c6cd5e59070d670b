//! The kinds of request that a link can send, and send again to another node.

use redis::aio::ConnectionLike;
use redis::{Arg, Cmd, FromRedisValue, Pipeline, RedisResult, ScriptInvocation};

/// One request, borrowed so that it can be sent more than once.
#[derive(Clone, Copy)]
pub(super) enum LinkRequest<'a> {
    Command(&'a Cmd),
    #[cfg_attr(not(feature = "stream"), allow(dead_code))]
    Pipeline(&'a Pipeline),
    Script(&'a ScriptInvocation<'a>),
}

impl LinkRequest<'_> {
    pub async fn send<T: FromRedisValue>(self, connection: &mut impl ConnectionLike) -> RedisResult<T> {
        let result = match self {
            Self::Command(command) => command.query_async(connection).await,
            Self::Pipeline(commands) => commands.query_async(connection).await,
            Self::Script(script) => script.invoke_async(connection).await,
        };
        // In a pipeline, the first command to fail says why.
        result.map_err(|error| match error.clone().into_server_errors().as_deref() {
            Some([(_, first), ..]) => first.clone().into(),
            _ => error,
        })
    }
}

/// Lists a command's name and arguments.
pub(super) fn arguments(command: &Cmd) -> impl Iterator<Item = &[u8]> {
    command.args_iter().filter_map(|argument| match argument {
        Arg::Simple(bytes) => Some(bytes),
        _ => None,
    })
}
