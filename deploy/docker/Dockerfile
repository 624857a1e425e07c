# From the root of the repository: docker build -f deploy/docker/Dockerfile -t holdfast .
FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -pgo=cmd/holdfast.pgo -ldflags=-s -o /holdfast ./cmd/holdfast

FROM alpine:3.22
RUN mkdir /data && chown 65532:65532 /data
COPY --from=build /holdfast /usr/local/bin/holdfast
USER 65532:65532
WORKDIR /data
VOLUME /data
EXPOSE 6379
ENTRYPOINT ["holdfast"]
CMD ["node", "--bind", "*", "-::*"]
