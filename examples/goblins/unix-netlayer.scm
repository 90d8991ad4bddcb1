;;; A Goblins netlayer for Unix sockets, as the Zoo speaks it: transport `unix', hint `path'.

(define-module (unix-netlayer)
  #:use-module (goblins)
  #:use-module (goblins vat)
  #:use-module (goblins ocapn ids)
  #:use-module (goblins ocapn netlayer base-port)
  #:use-module (goblins ocapn netlayer utils)
  #:use-module (goblins utils hashmap)
  #:use-module (goblins utils random-name)
  #:export (^unix-netlayer))

(define (buffered port)
  (setvbuf port 'block 65536)
  port)

(define (listen-privately path)
  "Only this user may connect, so the socket itself is the authority."
  (when (and (file-exists? path) (eq? (stat:type (lstat path)) 'socket))
    (delete-file path))
  (let* ((mask (umask #o077))
         (server (make-server-unix-domain-socket path)))
    (umask mask)
    server))

(define* (^unix-netlayer bcom #:optional path)
  "Listen at PATH, or with no PATH only dial."
  (define server (and path (listen-privately path)))
  (define (accept-one)
    (if server
        (spawn-fibrous-vow (lambda () (buffered (car (accept server SOCK_NONBLOCK)))))
        (call-with-values spawn-promise-and-resolver (lambda (never _) never))))
  (define (dial peer)
    (let ((there (hashmap-ref (ocapn-peer-hints peer) "path")))
      (spawn-fibrous-vow (lambda () (buffered (make-client-unix-domain-socket there))))))
  (define hints (and path (hashmap-set (make-hashmap) "path" (canonicalize-path path))))
  (^base-port-netlayer bcom (make-ocapn-peer 'unix (random-name 32) hints) accept-one dial))
