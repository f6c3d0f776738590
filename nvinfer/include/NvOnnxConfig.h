// A holder of settings for a program's own use. Nothing in the library reads it.
#pragma once

#include <string>

#include "NvInfer.h"

namespace nvonnxparser {

class IOnnxConfig {
 public:
  using Verbosity = int32_t;

  virtual ~IOnnxConfig() = default;
  virtual void destroy() { delete this; }
  virtual void setModelDtype(nvinfer1::DataType type) = 0;
  virtual nvinfer1::DataType getModelDtype() const = 0;
  virtual void setModelFileName(const char* name) = 0;
  virtual const char* getModelFileName() const = 0;
  virtual void setTextFileName(const char* name) = 0;
  virtual const char* getTextFileName() const = 0;
  virtual void setFullTextFileName(const char* name) = 0;
  virtual const char* getFullTextFileName() const = 0;
  virtual void setVerbosityLevel(Verbosity level) = 0;
  virtual Verbosity getVerbosityLevel() const = 0;
  virtual void addVerbosity() = 0;
  virtual void reduceVerbosity() = 0;
  virtual void setPrintLayerInfo(bool print) = 0;
  virtual bool getPrintLayerInfo() const = 0;
};

namespace detail {

class OnnxConfig final : public IOnnxConfig {
 public:
  void setModelDtype(nvinfer1::DataType type) override { type_ = type; }
  nvinfer1::DataType getModelDtype() const override { return type_; }
  void setModelFileName(const char* name) override { model_ = name != nullptr ? name : ""; }
  const char* getModelFileName() const override { return model_.c_str(); }
  void setTextFileName(const char* name) override { text_ = name != nullptr ? name : ""; }
  const char* getTextFileName() const override { return text_.c_str(); }
  void setFullTextFileName(const char* name) override { fullText_ = name != nullptr ? name : ""; }
  const char* getFullTextFileName() const override { return fullText_.c_str(); }
  void setVerbosityLevel(Verbosity level) override { verbosity_ = level; }
  Verbosity getVerbosityLevel() const override { return verbosity_; }
  void addVerbosity() override { ++verbosity_; }
  void reduceVerbosity() override { --verbosity_; }
  void setPrintLayerInfo(bool print) override { printsLayers_ = print; }
  bool getPrintLayerInfo() const override { return printsLayers_; }

 private:
  nvinfer1::DataType type_ = nvinfer1::DataType::kFLOAT;
  std::string model_, text_, fullText_;
  Verbosity verbosity_ = Verbosity(nvinfer1::ILogger::Severity::kWARNING);
  bool printsLayers_ = false;
};

}  // namespace detail

static inline IOnnxConfig* createONNXConfig() { return new detail::OnnxConfig; }

}  // namespace nvonnxparser
