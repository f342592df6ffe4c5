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

/// Work that a thread starts now, and that happens later.
struct Deferred {
  void (*run)(const void* captures);
  alignas(16) char captures[96];

  void operator()() const { run(captures); }
};

/// The first two are a thread's own, and it waits for them in groups. Transfers land by themselves.
enum class Queue { CpAsync, Wgmma, Transfers };

/// A tensor map of four axes.
struct Map {
  const char* address;
  bool im2col;
  short element_bytes;
  unsigned sizes[4];
  long long strides[3];
  short box[4];
  short steps[4];
  short lower_corner[2];
  short upper_corner[2];
};

/// The emulator's services to the thread that is running. A breach of a rule ends the launch with a fault.
class Host {
 public:
  Index thread;
  Index block;
  Index block_size;
  Index grid_size;
  unsigned lane = 0;
  /// The block's number within its cluster.
  unsigned rank = 0;

  /// Waits for the whole block. Gives whether any thread voted.
  virtual bool barrier(bool vote) = 0;
  /// Waits for the whole warp. Gives kExchangeWords words from each of its lanes, valid until the next
  /// exchange.
  virtual const unsigned* exchange(const void* mine, int bytes) = 0;

  /// Lets other threads run.
  virtual void wait_while(const unsigned short* word, unsigned value) = 0;
  /// The two halves of a cluster's barrier, which a kernel may pass once.
  virtual void cluster_arrive() = 0;
  virtual void cluster_wait() = 0;

  /// These check bounds and alignment.
  virtual char* global(const void* address, int bytes) = 0;
  virtual char* shared_of(unsigned owner, unsigned offset, int bytes) = 0;
  char* shared(unsigned offset, int bytes) { return shared_of(rank, offset, bytes); }

  virtual void defer(Queue queue, const Deferred& work) = 0;
  virtual void commit(Queue queue) = 0;
  /// Does the work of all but the last `pending` committed groups.
  virtual void finish(Queue queue, int pending) = 0;

  [[noreturn]] virtual void fault(const char* what) const = 0;

 protected:
  ~Host() = default;
};

/// Each kernel `name` is exported as kernfit_kernel_`name`.
struct Kernel {
  void (*run)(Host* host, void** arguments);
  Index cluster;
};

}  // namespace kernfit::emulate
