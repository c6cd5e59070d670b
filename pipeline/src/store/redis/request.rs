//! The kinds of request that a link can send, and send again to another node.

use redis::aio::ConnectionLike;
use redis::{Cmd, FromRedisValue, Pipeline, RedisResult, ScriptInvocation};

#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    Command(&'a Cmd),
    #[cfg_attr(not(feature = "stream"), allow(dead_code))]
    Pipeline(&'a Pipeline),
    Script(&'a ScriptInvocation<'a>),
}

impl Request<'_> {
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
