#include "serve/http/routes.h"

#include <charconv>

#include "common/values.h"
#include "serve/http/generate.h"
#include "serve/http/reflection.h"
#include "serve/http/tensors.h"
#include "serve/protocol/control.h"
#include "serve/protocol/metrics.h"

namespace ingot_tools::serve::http {
namespace {

struct Call {
  Service& service;
  Connection& connection;
  inference::Named named;  // The model or region in the path.
  Bytes body;

  std::shared_ptr<Model> model() const { return service.repository.find(named.name(), named.version()); }
  SharedMemory& shared_memory() const { return service.shared_memory_for(connection.is_on_loopback()); }
  json::value document() const {
    return body.size == 0 ? json::object() : parse_json(body.view(), service.options.max_request_bytes);
  }
};

using Outcome = Awaitable<std::optional<Answer>>;

struct Route {
  std::string_view method;
  std::string_view path;  // A * stands for a name. After a model's there may be /versions/N.
  Access access;
  Outcome (*answer)(Call&);
};

/// For an answer that needs no waiting.
template <Answer (*kAnswer)(Call&)>
Outcome at_once(Call& call) {
  co_return kAnswer(call);
}

/// The protocol says false with a status of 4xx.
Answer verdict(std::string_view name, bool is_so) {
  return json_answer({{name, is_so}}, is_so ? Status::ok : Status::bad_request);
}

Answer live(Call& call) { return verdict("live", !call.service.device_has_failed); }
Answer ready(Call& call) { return verdict("ready", call.service.is_ready()); }
Answer model_ready(Call& call) { return verdict("ready", is_model_ready(call.service, call.named)); }
Answer server(Call& call) { return json_answer(to_json(server_metadata(call.service))); }
Answer metadata(Call& call) { return json_answer(to_json(model_metadata(call.service, call.named))); }
Answer configuration(Call& call) { return json_answer(to_json(call.model()->config)); }
Answer statistics(Call& call) { return json_answer(to_json(model_statistics(call.service, call.named))); }
Answer metrics(Call& call) {
  return {.type = "text/plain; version=0.0.4; charset=utf-8", .body = {Bytes::of(metrics_text(call.service))}};
}

Answer index(Call& call) {
  const bool only_ready = Fields(call.document(), "the request").flag("ready").value_or(false);
  return json_answer(to_json(repository_index(call.service, only_ready)).at("models"));
}

Outcome load(Call& call) {
  inference::LoadRequest request;
  request.set_model_name(call.named.name());
  const json::value document = call.document();
  const Fields parameters = Fields(document, "the request").object("parameters");
  for (const auto& [name, value] : parameters.all()) (*request.mutable_parameters())[std::string(name)];
  co_return co_await result_on<Answer>(call.service.loader, [&] {
    load_model(call.service, request);
    return json_answer(json::object());
  });
}

Outcome unload(Call& call) {
  co_return co_await result_on<Answer>(call.service.loader, [&] {
    call.service.repository.unload(call.named.name());
    return json_answer(json::object());
  });
}

Answer regions(Call& call) {
  json::array list;
  const inference::Regions status = call.shared_memory().status(call.named.name());
  for (const auto& [name, region] : status.regions()) list.push_back(to_json(region));
  return json_answer(list);
}

Answer register_region(Call& call) {
  const json::value document = call.document();
  const Fields fields(document, "the request");
  inference::Region region;
  region.set_name(call.named.name());
  region.set_key(fields.text("key").value_or(""));
  region.set_offset(fields.count("offset").value_or(0));
  region.set_byte_size(fields.count("byte_size").value_or(0));
  call.shared_memory().add(region);
  return json_answer(json::object());
}

/// Clients clear both kinds of shared memory as they start, whether or not they use them.
Answer unregister_region(Call& call) {
  if (call.service.options.shared_memory) call.shared_memory().remove(call.named.name());
  return json_answer(json::object());
}
Answer no_regions(Call&) { return json_answer(json::array()); }
Answer register_cuda_region(Call&) { refuse_cuda_shared_memory(); }

Outcome run_inference(Call& call) {
  InferRequest request(call.model());
  request.is_on_loopback = call.connection.is_on_loopback();
  read_inference(request, std::exchange(call.body, {}), call.connection.header(kJsonLength), call.service);
  co_return write_inference(co_await result_of<InferResponse>(
      [&](Done<InferResponse> done) { infer(call.service, std::move(request), std::move(done)); }));
}

template <bool kStreams>
Outcome run_generation(Call& call) {
  return generate(call.service, call.connection, call.model(), call.document(), kStreams);
}

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "v2/models/*/infer", Access::work, run_inference},
    {"POST", "v2/models/*/generate", Access::work, run_generation<false>},
    {"POST", "v2/models/*/generate_stream", Access::work, run_generation<true>},
    {"GET", "v2/health/live", Access::probe, at_once<live>},
    {"GET", "v2/health/ready", Access::probe, at_once<ready>},
    {"GET", "v2", Access::watching, at_once<server>},
    {"GET", "metrics", Access::watching, at_once<metrics>},
    {"GET", "v2/models/stats", Access::watching, at_once<statistics>},
    {"GET", "v2/models/*", Access::watching, at_once<metadata>},
    {"GET", "v2/models/*/ready", Access::watching, at_once<model_ready>},
    {"GET", "v2/models/*/config", Access::watching, at_once<configuration>},
    {"GET", "v2/models/*/stats", Access::watching, at_once<statistics>},
    {"POST", "v2/repository/index", Access::watching, at_once<index>},
    {"POST", "v2/repository/models/*/load", Access::work, load},
    {"POST", "v2/repository/models/*/unload", Access::work, unload},
    {"GET", "v2/systemsharedmemory/status", Access::watching, at_once<regions>},
    {"GET", "v2/systemsharedmemory/region/*/status", Access::watching, at_once<regions>},
    {"POST", "v2/systemsharedmemory/region/*/register", Access::work, at_once<register_region>},
    {"POST", "v2/systemsharedmemory/region/*/unregister", Access::work, at_once<unregister_region>},
    {"POST", "v2/systemsharedmemory/unregister", Access::work, at_once<unregister_region>},
    {"GET", "v2/cudasharedmemory/status", Access::watching, at_once<no_regions>},
    {"POST", "v2/cudasharedmemory/unregister", Access::watching, at_once<no_regions>},
    {"POST", "v2/cudasharedmemory/region/*/register", Access::work, at_once<register_cuda_region>},
});

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::string_view digits = text.substr(i + 1, 2);
    unsigned char code = 0;
    const bool is_escape =
        text[i] == '%' && std::from_chars(digits.begin(), digits.end(), code, 16).ptr - digits.begin() == 2;
    plain += is_escape ? static_cast<char>(code) : text[i];
    if (is_escape) i += 2;
  }
  return plain;
}

std::string_view take_segment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(std::min(segment.size() + 1, path.size()));
  return segment;
}

bool matches_route(std::string_view pattern, std::string_view path, inference::Named& named) {
  named.Clear();
  const bool has_versions = pattern.starts_with("v2/models/");
  while (!pattern.empty()) {
    const std::string_view wanted = take_segment(pattern), given = take_segment(path);
    if (wanted == "*" ? given.empty() : given != wanted) return false;
    if (wanted != "*") continue;
    named.set_name(percent_decoded(given));
    if (has_versions && path.starts_with("versions/")) {
      take_segment(path);
      named.set_version(take_segment(path));
    }
  }
  return path.empty();
}

const Route* route_for(Call& call) {
  std::string_view path = call.connection.target().substr(0, call.connection.target().find('?'));
  take_segment(path);
  const auto found =
      std::ranges::find_if(kRoutes, [&](const Route& route) { return matches_route(route.path, path, call.named); });
  return found == kRoutes.end() ? nullptr : &*found;
}

Outcome respond(Service& service, Connection& connection, Ticket& ticket) {
  Call call{service, connection};
  const Route* route = route_for(call);
  if (route == nullptr || route->access != Access::probe) service.tokens.check(connection.header("Authorization"));
  if (route == nullptr)
    refuse(Status::not_found, "there is no such route. See /v2/models/NAME, /v2/health/ready and /metrics");
  const std::string_view method = connection.method() == "HEAD" ? "GET" : connection.method();
  if (method != route->method) {
    Answer answer = json_answer({{"error", fmt::format("this route takes {}", route->method)}}, Status::wrong_method);
    answer.add_header("Allow", route->method);
    co_return answer;
  }
  if (route->access == Access::work) ticket = service.admission.admit();
  if (method == "POST") call.body = co_await connection.read_body();
  co_return co_await route->answer(call);
}

Answer answer_for(const Refusal& refusal) {
  Answer answer = json_answer({{"error", refusal.what()}}, refusal.status);
  if (refusal.status == Status::unauthorised) answer.add_header("WWW-Authenticate", "Bearer");
  return answer;
}

}  // namespace

Awaitable<> answer_next(Service& service, Connection& connection, bool is_one_too_many) {
  Ticket ticket;
  std::optional<Answer> answer;
  try {
    co_await connection.read_head();
    if (is_one_too_many) refuse(Status::unavailable, "the server has too many connections (--max-connections)");
    answer = co_await respond(service, connection, ticket);
  } catch (const boost::system::system_error&) {
    throw;
  } catch (...) {
    answer = answer_for(refusal_of(std::current_exception()));
  }
  if (is_one_too_many || service.admission.is_closed() || (answer && answer->status == Status::unauthorised))
    connection.close_after_answer();
  if (!connection.is_sending_events()) co_return co_await connection.send(std::move(*answer));
  if (answer) co_await connection.send_event(std::string(answer->body[0].view()));
  co_await connection.end_events();
}

}  // namespace ingot_tools::serve::http
