"""How bytes lie in memory when they are not one plain run: as rows, with strides, or in parts."""
