"""The hash functions that TensorFlow's ops are defined by. Their values never change."""

from libc.stdint cimport int64_t, uint64_t


cdef uint64_t fingerprint64(const char* data, int64_t length) noexcept nogil  # FarmHash's Fingerprint64
cdef uint64_t fingerprint_cat(uint64_t first, uint64_t second) noexcept nogil  # FingerprintCat64
cdef uint64_t murmur64(const char* data, int64_t length) noexcept nogil  # MurmurHash64A, with TensorFlow's seed
cdef uint64_t siphash(const char* data, int64_t length, uint64_t key0, uint64_t key1) noexcept nogil  # SipHash-2-4
