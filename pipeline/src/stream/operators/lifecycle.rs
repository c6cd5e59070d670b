//! Hooks around a peer's work.

use futures_util::future::BoxFuture;

use crate::{Context, Error};

macro_rules! lifecycle {
    ($($(#[$doc:meta])* $hook:ident = $method:ident($($argument:ident)?);)*) => {
        /// Hooks that each peer of a task calls. One that fails, fails the peer.
        ///
        /// The context starts with the entries `task`, a `String`, and `peer`, a `usize`. What a hook adds, the peer's later
        /// hooks and its function see.
        pub trait Lifecycle: Send + Sync + 'static {
            /// Whether the peer may start. It is asked again until all lifecycles agree.
            fn start_task(&self, _context: &mut Context) -> impl Future<Output = Result<bool, Error>> + Send {
                async { Ok(true) }
            }

            $($(#[$doc])*
            fn $method(&self, _context: &mut Context $(, $argument: u64)?) -> impl Future<Output = Result<(), Error>> + Send {
                async { Ok(()) }
            })*
        }

        impl<L: Lifecycle> DynLifecycle for L {
            fn call<'a>(&'a self, hook: Hook, context: &'a mut Context) -> BoxFuture<'a, Result<bool, Error>> {
                Box::pin(async move {
                    match hook {
                        Hook::StartTask => self.start_task(context).await,
                        $(Hook::$hook$(($argument))? => self.$method(context $(, $argument)?).await.map(|()| true),)*
                    }
                })
            }
        }
    };
}

lifecycle! {
    /// Once they have.
    BeforeTaskStart = before_task_start();
    /// Before each batch is read, even one that turns out empty.
    BeforeBatch = before_batch();
    /// Before the function takes it.
    AfterReadBatch = after_read_batch();
    /// Once its outputs are windowed and sent.
    AfterBatch = after_batch();
    /// Once for each start, also after a failure.
    AfterTaskStop = after_task_stop();
    /// On an input task, once all that came of its segment of this number is written.
    AfterAckSegment = after_ack_segment(_number);
    /// On an input task, when its segment of this number is replayed.
    AfterRetrySegment = after_retry_segment(_number);
}

#[derive(Clone, Copy)]
pub(crate) enum Hook {
    StartTask,
    BeforeTaskStart,
    BeforeBatch,
    AfterReadBatch,
    AfterBatch,
    AfterTaskStop,
    AfterAckSegment(u64),
    AfterRetrySegment(u64),
}

pub(crate) trait DynLifecycle: Send + Sync {
    fn call<'a>(&'a self, hook: Hook, context: &'a mut Context) -> BoxFuture<'a, Result<bool, Error>>;
}
