#include <Python.h>

int answer(void);

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "by_meson"};

PyMODINIT_FUNC PyInit_by_meson(void) {
  PyObject *module = PyModule_Create(&definition);
  return module && !PyModule_AddIntConstant(module, "answer", answer()) ? module : NULL;
}
