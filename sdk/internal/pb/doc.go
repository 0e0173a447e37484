// Package pb is generated from the definitions in sdk/proto. After changing one, run
//
//	go generate ./sdk/internal/pb
//
// with these on the PATH: buf 1.66, protoc-gen-go 1.36.12, protoc-gen-go-grpc 1.6.2 and
// protoc-gen-go-vtproto 0.6.0.
package pb

//go:generate buf generate ../../.. --template ../../../buf.gen.yaml --output ../../..
