# Run by "go generate ./sdk/internal/pb", whose doc.go lists the tools.
version: v2
plugins:
  - local: protoc-gen-go
    out: .
    opt: module=github.com/graftmq/graftmq
  - local: protoc-gen-go-grpc
    out: .
    opt: module=github.com/graftmq/graftmq
  - local: protoc-gen-go-vtproto
    out: .
    opt: [module=github.com/graftmq/graftmq, features=marshal+unmarshal+size]
