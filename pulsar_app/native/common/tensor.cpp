#include "common/tensor.h"

namespace pulsar {
namespace {

// The start of DLPack 1's table of C functions, which describes a tensor without a call of Python.
struct ExchangeTable {
  uint32_t major_version, minor_version;
  const ExchangeTable* older;
  void *allocate, *export_owned, *import_owned;
  int (*describe)(void* tensor, nb::dlpack::dltensor* out);
};

// Set once, and never released.
nb::handle tensor_type, float_type, to_capsule;
const ExchangeTable* table;  // older torch releases have none

}  // namespace

nb::handle float32() { return float_type; }

void connect_to_torch() {
  float_type = nb::object(nb::module_::import_("torch").attr("float32")).release();
  tensor_type = nb::object(nb::module_::import_("torch").attr("Tensor")).release();
  to_capsule = nb::object(nb::module_::import_("torch.utils.dlpack").attr("to_dlpack")).release();
  const nb::object offered = nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(offered.ptr(), "dlpack_exchange_api")) return;
  table = static_cast<const ExchangeTable*>(PyCapsule_GetPointer(offered.ptr(), "dlpack_exchange_api"));
  while (table && table->major_version != 1) table = table->older;
}

bool Strided::read(nb::handle tensor) noexcept {
  if (!PyType_IsSubtype(Py_TYPE(tensor.ptr()), reinterpret_cast<PyTypeObject*>(tensor_type.ptr()))) return false;
  if (table && table->describe) {
    if (table->describe(tensor.ptr(), this) == 0) return data || count() == 0;
  } else if ((capsule_ = nb::steal(PyObject_CallFunctionObjArgs(to_capsule.ptr(), tensor.ptr(), nullptr)))) {
    static_cast<dltensor&>(*this) = *static_cast<dltensor*>(PyCapsule_GetPointer(capsule_.ptr(), "dltensor"));
    return data || count() == 0;
  }
  PyErr_Clear();
  return false;
}

int64_t Strided::count() const {
  int64_t product = 1;
  for (int axis = 0; axis < ndim; ++axis) product *= shape[axis];
  return product;
}

bool Strided::is_contiguous() const {
  int64_t inner = 1;
  bool dense = true;
  for (int axis = ndim - 1; axis >= 0; inner *= shape[axis--]) dense &= shape[axis] == 1 || strides[axis] == inner;
  return dense || inner == 0;
}

}  // namespace pulsar
