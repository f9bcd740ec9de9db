// Python objects as C++ values, and C++ failures as Python exceptions.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstddef>
#include <new>
#include <string_view>

#include "grid.hpp"

// The headers of Python 3.12 and later take no reference in this, and such a module crashes on 3.11.
#undef Py_RETURN_NONE
#pragma GCC poison Py_RETURN_NONE

// Thrown once a Python exception is set.
struct PythonError {};

inline void require(bool condition, const char* message) {
    if (condition) return;
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_TypeError, message);
    throw PythonError{};
}

class WithoutGil {
  public:
    WithoutGil() : state_(PyEval_SaveThread()) {}
    ~WithoutGil() { PyEval_RestoreThread(state_); }

  private:
    PyThreadState* state_;
};

template <class T> struct Type {
    using type = T;
};

// An aligned array in native byte order.
class Array {
  public:
    Array(PyObject* object, int flags) {
        require(object && !PyObject_GetBuffer(object, &view_, flags | PyBUF_RECORDS_RO), "");
    }
    Array(const Array&) = delete;
    ~Array() { PyBuffer_Release(&view_); }

    template <class T = char> T* data() const { return static_cast<T*>(view_.buf); }
    int ndim() const { return view_.ndim; }
    i64 size(int axis) const { return view_.shape[axis]; }
    i64 step(int axis) const { return view_.strides[axis]; }
    i64 item() const { return view_.itemsize; }
    i64 count() const { return view_.len / view_.itemsize; }

    template <class T> bool holds() const {
        const char* const codes = kIsFloat<T> ? "fd" : std::is_signed_v<T> ? "bhilq" : "?BHILQ";
        return item() == sizeof(T) && std::strchr(codes, code());
    }

    bool holds_halves() const { return code() == 'e'; }
    bool is_flat() const { return PyBuffer_IsContiguous(&view_, 'C'); }

    template <class T> T* as() const {
        require(holds<T>(), "an array has the wrong dtype");
        return data<T>();
    }

    // body(Type<T>) for the array's own type.
    template <class Body> void dispatch(Body body) const {
        among<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t, float, double>(body);
    }

    template <class... T, class Body> void among(Body body) const {
        require(((holds<T>() && (body(Type<T>{}), true)) || ...), "no kernel for this dtype");
    }

  private:
    char code() const { return view_.format[std::strlen(view_.format) - 1]; }

    Py_buffer view_;
};

constexpr int kRead = 0, kWrite = PyBUF_WRITABLE, kFlat = PyBUF_C_CONTIGUOUS;

template <class T> T read_number(PyObject* number) {
    require(number, "");
    T value;
    if constexpr (kIsFloat<T>) value = PyFloat_AsDouble(number);
    else value = PyLong_AsUnsignedLongLongMask(number);
    require(!PyErr_Occurred(), "");
    return value;
}

// The arguments of a call from Python, which are all given by name.
class Arguments {
  public:
    explicit Arguments(PyObject* keywords) {
        PyObject *name, *value;
        for (Py_ssize_t place = 0, size; keywords && PyDict_Next(keywords, &place, &name, &value);) {
            const char* const letters = PyUnicode_AsUTF8AndSize(name, &size);
            require(letters && count_ < kMost, "a kernel has too many arguments");
            given_[count_++] = {{letters, size_t(size)}, value};
        }
    }

    PyObject* operator[](const char* name) const {
        const std::string_view wanted = name;
        for (int i = 0; i < count_; ++i) {
            if (given_[i].first == wanted) return given_[i].second;
        }
        PyErr_Format(PyExc_TypeError, "the argument %s is missing", name);
        throw PythonError{};
    }

    template <class T> T number(const char* name) const { return read_number<T>((*this)[name]); }

    bool flag(const char* name) const {
        const int truth = PyObject_IsTrue((*this)[name]);
        require(truth >= 0, "");
        return truth;
    }

    const char* text(const char* name) const {
        const char* const letters = PyUnicode_AsUTF8AndSize((*this)[name], nullptr);
        require(letters, "");
        return letters;
    }

  private:
    static constexpr int kMost = 16;
    std::pair<std::string_view, PyObject*> given_[kMost];
    int count_ = 0;
};

// A function's entry in a module. Each gives an integer.
template <int (*function)(const Arguments&)> PyMethodDef method(const char* name) {
    const auto guarded = +[](PyObject*, PyObject* unnamed, PyObject* keywords) -> PyObject* {
        try {
            require(!PyTuple_Size(unnamed), "a kernel takes its arguments by name");
            return PyLong_FromLong(function(Arguments(keywords)));
        } catch (const PythonError&) {
            return nullptr;
        } catch (const std::exception&) {  // Only allocations throw.
            return PyErr_NoMemory();
        }
    };
    return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(guarded)), METH_VARARGS | METH_KEYWORDS,
            nullptr};
}

// `windows` has the bytes of each Axis from `origin` on.
inline Grid read_grid(const Array& input, const Array& output, PyObject* windows) {
    constexpr i64 kGiven = sizeof(Axis) - offsetof(Axis, origin);
    require(PyBytes_Size(windows) == input.ndim() * kGiven && output.ndim() == input.ndim(), "the ranks differ");
    std::vector<Axis> axes;
    axes.reserve(input.ndim());
    for (int i = 0; i < input.ndim(); ++i) {
        Axis axis{input.size(i), input.step(i), output.size(i), output.step(i)};
        require(axis.cells && axis.outputs, "a tile is empty");
        std::memcpy(reinterpret_cast<char*>(&axis + 1) - kGiven, PyBytes_AsString(windows) + i * kGiven, kGiven);
        axes.push_back(axis);
    }
    return Grid(input.data(), output.data(), std::move(axes), input.item(), output.item());
}

template <class T> Cells<T> read_cells(const Arguments& arguments, Bits<T> flip = 0) {
    PyObject* const nodata = arguments["nodata"];
    Cells<T> cells{flip, nodata != Py_None, kIsFloat<T> && arguments.flag("skip_nan")};
    if (cells.has_nodata) cells.nodata = cells.flipped(read_number<T>(nodata));
    return cells;
}

inline Mask read_mask(const Array& input, const Array& marks) {
    require(marks.ndim() == input.ndim(), "the ranks differ");
    uintptr_t size = 1;
    for (int i = 0; i < input.ndim(); ++i) {
        const bool has_same_step = marks.step(i) > 0 && marks.step(i) * input.item() == input.step(i);
        require(marks.size(i) == input.size(i) && (marks.size(i) == 1 || has_same_step),
                "the mask is laid out otherwise");
        size += (marks.size(i) - 1) * marks.step(i);
    }
    return {marks.as<uint8_t>(), reinterpret_cast<uintptr_t>(input.data()), size};
}

using Methods = std::vector<PyMethodDef>;

// The kernels keep no Python objects, so they do not need the GIL where Python can do without it.
inline PyObject* module_of(const char* name, std::initializer_list<Methods> groups) {
    static Methods methods = [&] {
        Methods all;
        for (const Methods& group : groups) all.insert(all.end(), group.begin(), group.end());
        all.push_back({});  // The end of the list.
        return all;
    }();
    static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
        {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
        {0, nullptr},
    };
    static PyModuleDef definition = {
        PyModuleDef_HEAD_INIT, name, nullptr, 0, methods.data(), slots, nullptr, nullptr, nullptr};
    return PyModuleDef_Init(&definition);
}
