package plugin

import (
	"net"
	"os"
	"path/filepath"

	goplugin "github.com/hashicorp/go-plugin"

	"github.com/graftmq/graftmq/sdk/internal/framing"
	"github.com/graftmq/graftmq/sdk/internal/shm"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

// A frameServer is a service that takes its busiest stream without gRPC.
type frameServer interface {
	serveFrames(*framing.Conn)
}

// listenForFrames returns the path of a socket whose connections serve is given, or "" if there can be none.
func listenForFrames(name string, serve func(*framing.Conn)) string {
	path := filepath.Join(os.Getenv(goplugin.EnvUnixSocketDir), name)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return ""
	}
	go func() {
		defer listener.Close()
		for {
			socket, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			go func() {
				if bytes, err := shm.Accept(socket); err == nil {
					defer bytes.Close()
					serve(framing.New(bytes, wire.MaxFrameBytes))
				}
			}()
		}
	}()
	return path
}
