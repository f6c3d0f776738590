#include "serve/grpc/methods.h"

#include "serve/grpc/wire.h"
#include "serve/protocol/control.h"

namespace ingot_tools::serve::rpc {
namespace {

using namespace inference;  // NOLINT(google-build-using-namespace)

void answer_with(const Done<grpc::ByteBuffer>& done, const std::function<grpc::ByteBuffer()>& make) {
  grpc::ByteBuffer answer;
  std::exception_ptr error;
  try {
    answer = make();
  } catch (...) {
    error = std::current_exception();
  }
  done(error, answer);
}

template <class Request, class Response>
Method unary(Access access, Response (*respond)(const Caller&, const Request&),
             Threads Service::* threads = &Service::network) {
  return {access, [=](const Caller& caller, const grpc::ByteBuffer& bytes, const Done<grpc::ByteBuffer>& done) {
            Request request;
            read_message(bytes, request);
            (caller.service.*threads).post([=] {
              answer_with(done, [&] { return write_message(respond(caller, request)); });
            });
          }};
}

Method inferring(bool is_streamed) {
  const auto answer = [=](const Caller& caller, const grpc::ByteBuffer& bytes, const Done<grpc::ByteBuffer>& done) {
    InferRequest request = read_inference(bytes, caller.service);
    request.is_on_loopback = caller.is_on_loopback;
    request.abandoned = caller.abandoned;
    infer(caller.service, std::move(request), [=](const std::exception_ptr& error, const InferResponse& response) {
      if (error) return done(error, {});
      answer_with(done, [&] { return write_inference(response, is_streamed); });
    });
  };
  return {Access::work, answer, is_streamed};
}

Ready readiness(bool is_ready) {
  Ready answer;
  answer.set_ready(is_ready);
  return answer;
}

Live is_live(const Caller& caller, const Empty&) {
  Live answer;
  answer.set_live(!caller.service.device_has_failed);
  return answer;
}

Health check_health(const Caller& caller, const Empty&) {
  Health answer;
  answer.set_status(caller.service.is_ready() ? Health::SERVING : Health::NOT_SERVING);
  return answer;
}

Ready is_ready(const Caller& caller, const Empty&) { return readiness(caller.service.is_ready()); }

Ready is_named_ready(const Caller& caller, const Named& model) {
  return readiness(caller.service.repository.entries().contains(model.name()) && is_model_ready(caller.service, model));
}

ServerMetadata get_server(const Caller& caller, const Empty&) { return server_metadata(caller.service); }
ModelMetadata get_metadata(const Caller& caller, const Named& model) { return model_metadata(caller.service, model); }
AllStatistics get_statistics(const Caller& caller, const Named& model) {
  return model_statistics(caller.service, model);
}
Index get_index(const Caller& caller, const IndexRequest& request) {
  return repository_index(caller.service, request.ready());
}

Configuration get_configuration(const Caller& caller, const Named& model) {
  Configuration answer;
  *answer.mutable_config() = caller.service.repository.find(model.name(), model.version())->config;
  return answer;
}

Empty load_named(const Caller& caller, const LoadRequest& request) {
  load_model(caller.service, request);
  return {};
}

Empty unload_named(const Caller& caller, const LoadRequest& request) {
  caller.service.repository.unload(request.model_name());
  return {};
}

Regions get_regions(const Caller& caller, const Named& region) {
  return caller.service.shared_memory_for(caller.is_on_loopback).status(region.name());
}

Empty add_region(const Caller& caller, const Region& region) {
  caller.service.shared_memory_for(caller.is_on_loopback).add(region);
  return {};
}

/// Clients clear both kinds of shared memory as they start, whether or not they use them.
Empty remove_region(const Caller& caller, const Named& region) {
  if (caller.service.options.shared_memory)
    caller.service.shared_memory_for(caller.is_on_loopback).remove(region.name());
  return {};
}
Empty no_cuda_regions(const Caller&, const Empty&) { return {}; }
Empty add_cuda_region(const Caller&, const Empty&) { refuse_cuda_shared_memory(); }

}  // namespace

const Method* find_method(const std::string& path) {
  static const std::string kOurs = "/inference.GRPCInferenceService/";
  static const std::map<std::string, Method> kMethods{
      {kOurs + "ModelInfer", inferring(false)},
      {kOurs + "ModelStreamInfer", inferring(true)},
      {kOurs + "ServerLive", unary(Access::probe, is_live)},
      {kOurs + "ServerReady", unary(Access::probe, is_ready)},
      {"/grpc.health.v1.Health/Check", unary(Access::probe, check_health)},
      {kOurs + "ModelReady", unary(Access::watching, is_named_ready)},
      {kOurs + "ServerMetadata", unary(Access::watching, get_server)},
      {kOurs + "ModelMetadata", unary(Access::watching, get_metadata)},
      {kOurs + "ModelConfig", unary(Access::watching, get_configuration)},
      {kOurs + "ModelStatistics", unary(Access::watching, get_statistics)},
      {kOurs + "RepositoryIndex", unary(Access::watching, get_index)},
      {kOurs + "RepositoryModelLoad", unary(Access::work, load_named, &Service::loader)},
      {kOurs + "RepositoryModelUnload", unary(Access::work, unload_named, &Service::loader)},
      {kOurs + "SystemSharedMemoryStatus", unary(Access::watching, get_regions)},
      {kOurs + "SystemSharedMemoryRegister", unary(Access::work, add_region)},
      {kOurs + "SystemSharedMemoryUnregister", unary(Access::work, remove_region)},
      {kOurs + "CudaSharedMemoryStatus", unary(Access::watching, no_cuda_regions)},
      {kOurs + "CudaSharedMemoryUnregister", unary(Access::watching, no_cuda_regions)},
      {kOurs + "CudaSharedMemoryRegister", unary(Access::work, add_cuda_region)},
  };
  const auto found = kMethods.find(path);
  return found == kMethods.end() ? nullptr : &found->second;
}

}  // namespace ingot_tools::serve::rpc
