//! The hooks that a peer calls around its work.

use futures_util::future::BoxFuture;

use crate::{Context, Error};

/// Defines [`Lifecycle`] with a default method for each listed hook, and dispatches each [`Hook`] to its method.
macro_rules! lifecycle {
    ($($(#[$doc:meta])* $hook:ident = $method:ident($($argument:ident)?);)*) => {
        /// Hooks that each peer of a task calls. Every hook does nothing by default.
        ///
        /// The context starts with the entries `task`, a `String`, and `peer`, a `usize`. The peer's later hooks and
        /// its function see the entries that a hook adds.
        pub trait Lifecycle: Send + Sync + 'static {
            /// Returns whether the peer may start, which by default it may. The peer asks again until all its
            /// lifecycles agree.
            ///
            /// # Errors
            ///
            /// An error fails the peer.
            fn start_task(&self, _context: &mut Context) -> impl Future<Output = Result<bool, Error>> + Send {
                async { Ok(true) }
            }

            $($(#[$doc])*
            ///
            /// # Errors
            ///
            /// An error fails the peer.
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
    /// Runs once all lifecycles have let the peer start.
    BeforeTaskStart = before_task_start();
    /// Runs before each batch is read, even a batch that turns out to be empty.
    BeforeBatch = before_batch();
    /// Runs after a batch is read, and before the task's function takes it.
    AfterReadBatch = after_read_batch();
    /// Runs once the outputs of a batch are windowed and sent.
    AfterBatch = after_batch();
    /// Runs when the peer stops: once for each start, and also after a failure.
    AfterTaskStop = after_task_stop();
    /// Runs on an input task, once everything that came from the segment with this number is written.
    AfterAckSegment = after_ack_segment(_number);
    /// Runs on an input task, when the segment with this number is replayed.
    AfterRetrySegment = after_retry_segment(_number);
}

/// Names one method of [`Lifecycle`], with its argument.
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

/// A [`Lifecycle`] as a trait object.
pub(crate) trait DynLifecycle: Send + Sync {
    /// Calls one hook. Only [`Hook::StartTask`] can return false.
    fn call<'a>(&'a self, hook: Hook, context: &'a mut Context) -> BoxFuture<'a, Result<bool, Error>>;
}
