#pragma once

// What a kernel that was compiled for the CPU and the emulator that runs it say to each other. Both include
// this.

namespace kernfit::emulate {

struct Index {
  unsigned x = 0;
  unsigned y = 0;
  unsigned z = 0;
};

/// The words that each lane can show to its warp in one exchange.
constexpr int kExchangeWords = 12;

/// The emulator's services to the thread that is running. A breach of a rule ends the launch with a fault.
class Host {
 public:
  Index thread;
  Index block;
  Index block_size;
  Index grid_size;
  unsigned lane = 0;

  /// Waits for the whole block. Gives whether any thread voted.
  virtual bool barrier(bool vote) = 0;
  /// Waits for the whole warp. Gives kExchangeWords words from each of its lanes, valid until the next
  /// exchange.
  virtual const unsigned* exchange(const void* mine, int bytes) = 0;

  /// Both check bounds and alignment.
  virtual char* global(const void* address, int bytes) = 0;
  virtual char* shared(unsigned offset, int bytes) = 0;

  /// An asynchronous copy. Its destination holds poison until it is waited for. `from` is null for zeros.
  virtual void start_copy(unsigned to, const char* from, int bytes) = 0;
  virtual void commit_copies() = 0;
  virtual void wait_copies(int pending) = 0;

 protected:
  ~Host() = default;
};

/// Each kernel `name` is exported as kernfit_run_`name`, with this type.
using Entry = void(Host* host, void** arguments);

}  // namespace kernfit::emulate
