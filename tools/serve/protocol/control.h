// The protocol's calls other than inference, in gRPC's messages. HTTP turns the same messages into JSON.
#pragma once

#include "serve/protocol/service.h"

namespace ingot_tools::serve {

inference::ServerMetadata server_metadata(const Service& service);
/// Refuses with 404 if the server has never heard of it.
bool is_model_ready(const Service& service, const inference::Named& model);
inference::ModelMetadata model_metadata(const Service& service, const inference::Named& model);
/// Of all its versions if it names none, and of all models if it has no name.
inference::AllStatistics model_statistics(const Service& service, const inference::Named& model);
inference::Index repository_index(const Service& service, bool only_ready);
/// Call it on the loader's thread.
void load_model(Service& service, const inference::LoadRequest& request);

[[noreturn]] void refuse_cuda_shared_memory();

}  // namespace ingot_tools::serve
