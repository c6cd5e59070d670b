//! The times at which cron expressions fire.
