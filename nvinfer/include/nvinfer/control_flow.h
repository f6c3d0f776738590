// Loops and conditionals. A layer is inside one if it depends on what enters it, and has not left by an output.
#pragma once

#include "layers.h"

namespace nvinfer1 {

enum class LoopOutput : int32_t { kLAST_VALUE, kCONCATENATE, kREVERSE };
enum class TripLimit : int32_t { kCOUNT, kWHILE };

class ILoop;
class IIfConditional;

class ILoopBoundaryLayer : public ILayer {
 public:
  virtual ILoop* getLoop() const noexcept = 0;
};

/// Input 0 is its first value, and input 1 its next.
class IRecurrenceLayer : public ILoopBoundaryLayer {};

class ITripLimitLayer : public ILoopBoundaryLayer {
 public:
  TripLimit getTripLimit() const noexcept { return static_cast<TripLimit>(settings().operation); }
};

class IIteratorLayer : public ILoopBoundaryLayer {
 public:
  INGOT_SETTING(int32_t, Axis, axis)
  INGOT_SETTING(bool, Reverse, flag)
};

/// Input 1 is the length of a concatenation. What the trips leave of it is zero.
class ILoopOutputLayer : public ILoopBoundaryLayer {
 public:
  LoopOutput getLoopOutput() const noexcept { return static_cast<LoopOutput>(settings().operation); }
  INGOT_SETTING(int32_t, Axis, axis)
};

class ILoop {
 public:
  virtual IRecurrenceLayer* addRecurrence(ITensor& initialValue) noexcept = 0;
  virtual ITripLimitLayer* addTripLimit(ITensor& tensor, TripLimit limit) noexcept = 0;
  virtual IIteratorLayer* addIterator(ITensor& tensor, int32_t axis = 0, bool reverse = false) noexcept = 0;
  virtual ILoopOutputLayer* addLoopOutput(ITensor& tensor, LoopOutput outputKind, int32_t axis = 0) noexcept = 0;
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;

 protected:
  ~ILoop() = default;
};

class IIfConditionalBoundaryLayer : public ILayer {
 public:
  virtual IIfConditional* getConditional() const noexcept = 0;
};

class IConditionLayer : public IIfConditionalBoundaryLayer {};
class IIfConditionalInputLayer : public IIfConditionalBoundaryLayer {};
class IIfConditionalOutputLayer : public IIfConditionalBoundaryLayer {};

class IIfConditional {
 public:
  virtual IConditionLayer* setCondition(ITensor& condition) noexcept = 0;
  virtual IIfConditionalInputLayer* addInput(ITensor& input) noexcept = 0;
  virtual IIfConditionalOutputLayer* addOutput(ITensor& ifTrue, ITensor& ifFalse) noexcept = 0;
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;

 protected:
  ~IIfConditional() = default;
};

}  // namespace nvinfer1
