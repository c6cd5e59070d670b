//! Times far ahead, quiet inputs and files that are out of order.
