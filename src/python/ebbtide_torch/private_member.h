// Access to the few private members of torch's classes that have no exact getter or setter. C++
// does not check access in an explicit instantiation, so
//     template struct PrivateMember<Name, &Class::member>;
// makes member_of(Name{}) return the pointer to that member.
#ifndef EBBTIDE_TORCH_PRIVATE_MEMBER_H
#define EBBTIDE_TORCH_PRIVATE_MEMBER_H

namespace ebbtide {

// Each name must declare `friend auto member_of(Name);`.
template <typename Name, auto Member> struct PrivateMember {
    friend auto member_of(Name) {
        return Member;
    }
};

} // namespace ebbtide

#endif
