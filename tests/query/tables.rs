//! Tables are split into the rows and cells that they hold.
