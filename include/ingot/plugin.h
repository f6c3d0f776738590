// Operators of your own, in C. docs/plugins.md has an example.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "ingot/export.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { INGOT_MAX_RANK = 16, INGOT_TEXT = 8, INGOT_CPU = -1 };

/// A dense, row-major array.
typedef struct ingot_tensor {
  int32_t dtype;  ///< As ONNX numbers them: 1 is FP32, 6 is INT32, 7 is INT64 and 10 is FP16.
  int32_t rank;
  int64_t shape[INGOT_MAX_RANK];
  void* data;  ///< On the engine's device. Null except in run().
} ingot_tensor;

typedef struct ingot_attribute {
  const char* name;
  int32_t dtype;  ///< FP32, INT64, a tensor's own type, or INGOT_TEXT, whose bytes are followed by a zero.
  int64_t count;
  const void* data;
} ingot_attribute;

/// A node of a model that is being imported. In its shapes a negative number stands for a dynamic dimension: copy it,
/// or compute with it through ingot_dimension().
typedef struct ingot_node {
  const char* op;
  const ingot_attribute* attributes;
  int32_t attribute_count, input_count, output_count;
  ingot_tensor* inputs;   ///< Change a dtype to have that input converted.
  ingot_tensor* outputs;  ///< To be filled in.
} ingot_node;

typedef enum ingot_arithmetic {
  INGOT_ADD,
  INGOT_SUBTRACT,
  INGOT_MULTIPLY,
  INGOT_DIVIDE,  ///< Rounds down.
  INGOT_MIN,
  INGOT_MAX,
  INGOT_EQUAL,
  INGOT_LESS
} ingot_arithmetic;

/// Arithmetic on dimensions, during describe(). The result is negative unless it is a constant of at least zero.
INGOT_API int64_t ingot_dimension(ingot_node* node, ingot_arithmetic arithmetic, int64_t a, int64_t b);

/// The sizes that a dimension takes in the profiles of a build.
typedef struct ingot_range {
  int64_t min;
  int64_t opt;  ///< In the first profile.
  int64_t max;  ///< INT64_MAX if nothing bounds it.
} ingot_range;

/// During describe(): bounds for one of the node's dimensions, or for a result of ingot_dimension().
INGOT_API ingot_range ingot_dimension_range(ingot_node* node, int64_t dimension);

/// During describe(): takes an input of integers out of the node, and writes its elements as dimensions. Later inputs
/// move up, and run() is not given it. Returns how many there are, or -1 if they are floats or more than `most`.
INGOT_API int32_t ingot_take_values(ingot_node* node, int32_t input, int64_t* values, int32_t most);

/// During describe(): a dimension that run() writes into `output`, an integer of rank 0. The tensors that have it are
/// written densely, into memory that is given to run() with the dimension `most` in its place.
INGOT_API int64_t ingot_size_from_output(ingot_node* node, int32_t output, int64_t most);

/// An order in memory for [..., channels, space...]. The channels are padded to a multiple of `lanes`.
typedef struct ingot_layout {
  int32_t space_rank, lanes;
  int32_t
      channels_last;  ///< [..., space..., channels] if it is set, and else [..., channels / lanes, space..., lanes].
} ingot_layout;

/// During describe(): has an operand stored in this order, whose shape run() is then given. The inputs are numbered
/// first, and then the outputs.
INGOT_API void ingot_set_layout(ingot_node* node, int32_t operand, ingot_layout layout);

/// During describe(): copies these bytes into the engine, for open().
INGOT_API void ingot_save_state(ingot_node* node, const void* state, size_t bytes);

/// The tensors of one run.
typedef struct ingot_operands {
  int32_t input_count, output_count;
  const ingot_tensor* inputs;
  const ingot_tensor* outputs;
} ingot_operands;

/// A function that can fail returns null, or a message that stays valid until the thread next calls the plugin. All may
/// be called from any thread, with the engine's GPU current, but an instance is used by one thread at a time.
typedef struct ingot_plugin {
  size_t size;  ///< sizeof(ingot_plugin), so that later releases can add members.
  void* user;
  /// Whether it runs the nodes of this op_type, in any domain. Only asked of those that Ingot does not know.
  int (*implements)(void* user, const char* op);
  const char* (*describe)(void* user, ingot_node* node);
  /// Makes one context's instance of one node. `device` is a GPU's number or INGOT_CPU. May be null.
  const char* (*open)(void* user, const char* op, const void* state, size_t bytes, int device, void** instance);
  /// Called before the first run, and again when the shapes change. May be null.
  const char* (*prepare)(void* instance, const ingot_operands* operands, size_t* workspace_bytes);
  /// Queues the work on `stream`, a cudaStream_t. On the CPU it does the work at once.
  const char* (*run)(void* instance, const ingot_operands* operands, void* workspace, void* stream);
  /// May be null.
  void (*close)(void* instance);
} ingot_plugin;

/// Copies the table, for the rest of the process, and keeps the library that holds its functions loaded. Returns null,
/// or what is wrong with it. Where two plugins implement one operator, the later one is used.
INGOT_API const char* ingot_register_plugin(const ingot_plugin* plugin);

#ifdef __cplusplus
}
#endif
