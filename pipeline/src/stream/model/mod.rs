//! The types that every part of the stream engine shares: segments, their positions, settings, limits and errors.

mod error;
mod item;
mod json;
pub mod limits;
mod point;
mod segment;
mod settings;

pub use error::{Provenance, Rejected, StreamError};
pub(crate) use item::{Item, Origin, SegmentError, WriterSet, WriterUpdate};
pub(crate) use json::{decode, encode};
pub use point::{Distance, Point, WindowKey};
pub use segment::{Key, Segment};
pub use settings::{Delivery, FluxPolicy, PeerConfig};
