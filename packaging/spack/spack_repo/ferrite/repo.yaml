repo:
  namespace: ferrite
  api: v2.0
