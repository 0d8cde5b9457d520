//! Hashes, keys, subjects and tokens, through the public interface.

mod keys;
mod openssl;
mod passwords;
mod subjects;
mod tokens;
