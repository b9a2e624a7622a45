#include "python/watch.h"

#include <memory>
#include <unordered_map>
#include <utility>

namespace nb = nanobind;

namespace plait::python {
namespace {

int on_event(PyObject*, PyFrameObject* frame, int event, PyObject*);

class Watch;
thread_local Watch* current = nullptr;

class Watch {
  public:
    explicit Watch(nb::handle on_call) : on_call_(on_call), outer_(std::exchange(current, this)) {
        const PyThreadState* thread = PyThreadState_Get();
        earlier_hook_ = thread->c_profilefunc;
        earlier_argument_ = nb::borrow(thread->c_profileobj);
        PyEval_SetProfile(on_event, nullptr);
    }
    ~Watch() {
        const nb::error_scope pending;
        PyEval_SetProfile(earlier_hook_, earlier_argument_.ptr());
        current = outer_;
    }

    void enter(PyFrameObject* frame) {
        if (skipped_) return;
        const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
        auto known = codes_.find(code.ptr());
        if (known == codes_.end()) {
            const bool looks_inside = nb::cast<bool>(on_call_(code, nb::steal(PyFrame_GetGlobals(frame))));
            known = codes_.emplace(code.ptr(), std::pair(code, looks_inside)).first;
        }
        if (!known->second.second) skipped_ = frame;
    }
    void leave(PyFrameObject* frame) {
        if (frame == skipped_) skipped_ = nullptr;
    }

  private:
    nb::handle on_call_;
    Watch* outer_;
    Py_tracefunc earlier_hook_;
    nb::object earlier_argument_;
    std::unordered_map<PyObject*, std::pair<nb::object, bool>> codes_;  // each with what `on_call` said of it
    PyFrameObject* skipped_ = nullptr;                                  // what it calls goes unseen
};

int on_event(PyObject*, PyFrameObject* frame, int event, PyObject*) {
    try {
        if (current && event == PyTrace_CALL) current->enter(frame);
        if (current && event == PyTrace_RETURN) current->leave(frame);
        return 0;
    } catch (nb::python_error& error) {
        error.restore();
    } catch (const std::bad_alloc&) {
        PyErr_NoMemory();
    }
    return -1;
}

}  // namespace

bool is_watching() { return current; }

void add_watch(nb::module_& module) {
    module.def("watch", [](nb::handle function, nb::handle on_call) {
        const Watch watch(on_call);
        return function();
    });
    module.def("is_watching", is_watching);
    module.def("without_hooks", [](nb::handle function) {
        PyThreadState* thread = PyThreadState_Get();
        PyThreadState_EnterTracing(thread);
        const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> leave(thread, PyThreadState_LeaveTracing);
        return function();
    });
}

}  // namespace plait::python
