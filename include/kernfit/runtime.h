/* Runs a bundle that `kernfit build` wrote. It needs only the NVIDIA driver. docs/deploy.md has an example.
 */

#ifndef KERNFIT_RUNTIME_H
#define KERNFIT_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming): this is C */

typedef enum kernfit_status {
  KERNFIT_OK = 0,
  /* A bad argument, or a file that is no whole bundle. */
  KERNFIT_BAD_INPUT = 2,
  /* No driver, a bundle for another GPU, too little memory, or a fault on the device. */
  KERNFIT_BAD_ENVIRONMENT = 3
} kernfit_status;

typedef struct kernfit_model kernfit_model;

/* A dense, row-major input or output. The model owns it. Later releases may add members at the end. */
typedef struct kernfit_tensor {
  const char* name;
  /* "f32", "f16", "bf16", "i64", "i32", "u8", "bool" and so on. */
  const char* dtype;
  size_t rank;
  /* These two are for the next run; see kernfit_set_shapes. */
  const int64_t* shape;
  size_t bytes;
  /* The axis whose size depends on the data, and of which `shape` gives the capacity; or -1. */
  int open_axis;
  /* The least and the most that each axis can be. They differ in a bundle with ranges or several shapes. */
  const int64_t* least_shape;
  const int64_t* most_shape;
} kernfit_tensor;

/* Why this thread's last call failed. */
const char* kernfit_last_error(void);

/* Checks the bundle, the GPU and its free memory, and then allocates all that runs need. The model uses the
 * GPU's primary context, as the CUDA runtime does. */
kernfit_status kernfit_load(const char* path, int device, kernfit_model** model);
/* Another execution context of the model, with its own activations and the same weights. Contexts run at the
 * same time, from any threads and streams, and are freed in any order. */
kernfit_status kernfit_new_context(const kernfit_model* model, kernfit_model** context);
/* Its runs must have finished. */
void kernfit_free(kernfit_model* model);

/* Null past the last one. */
const kernfit_tensor* kernfit_input(const kernfit_model* model, size_t index);
const kernfit_tensor* kernfit_output(const kernfit_model* model, size_t index);

/* Gives the runs from now on these shapes: for each input, `rank` sizes. The inputs and outputs then describe
 * themselves so. Until it is called, they are the largest of the bundle's first shape. It neither allocates
 * nor waits, and runs that are queued keep their shapes. */
kernfit_status kernfit_set_shapes(kernfit_model* model, const int64_t* const* shapes);

/* Queues one run on a CUDA stream, and neither allocates nor waits. The buffers are in device memory, aligned
 * to 16 bytes, and no output overlaps another buffer. Runs of one model never overlap each other; only one
 * thread may call at a time.
 *
 * A stream that is being captured takes the run with these buffers. The model must then outlive your graph,
 * and you must keep its replays from overlapping the model's other runs. */
kernfit_status kernfit_run(kernfit_model* model, const void* const* inputs, void* const* outputs,
                           void* stream);

/* The same for buffers in host memory. It copies and waits, and its first call allocates. */
kernfit_status kernfit_run_host(kernfit_model* model, const void* const* inputs, void* const* outputs);

/* Gives KERNFIT_BAD_INPUT if a size that depends on the data did not fit in the last run, whose outputs are
 * then invalid. It waits for that run only in a model where this can happen. kernfit_run_host and
 * kernfit_count check too. */
kernfit_status kernfit_check_sizes(kernfit_model* model);

/* Where in device memory a run leaves the size of an output's open axis, as an int32_t. Null if it has none.
 */
const void* kernfit_count_address(const kernfit_model* model, size_t output);
/* Waits for the last run, and gives that size. */
kernfit_status kernfit_count(kernfit_model* model, size_t output, int64_t* count);

/* NOLINTEND(modernize-use-using, readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
