#include "networks.h"

#include "scenes.h"
#include "texts.h"
#include "volumes.h"

namespace ingot_tools::harness {
namespace {

template <class T>
std::unique_ptr<Library> library_of(const Library::Sources& sources) {
  return std::make_unique<T>(sources);
}

}  // namespace

Network network_named(std::string_view model) {
  if (model == "bert") return {.library = library_of<Texts>, .score = answer_score, .is_uneven = true};
  if (model == "retinanet") return {.library = library_of<Scenes>, .score = detection_score};
  if (model == "3d-unet")
    return {.library = library_of<Volumes>, .score = overlap_score, .is_uneven = true, .runs_alone = true};
  return {.library = library_of<Tables>, .score = class_score};
}

}  // namespace ingot_tools::harness
